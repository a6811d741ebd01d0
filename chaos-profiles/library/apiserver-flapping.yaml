version: 1
name: apiserver-flapping
description: The API server goes away and comes back, again and again.
source: https://github.com/openshift/enhancements/blob/master/CONVENTIONS.md
params:
  after: 2s  # from its first watch
  down: 1s
  every: 4s
  repeat: 5
  within: 75s
faults:
  - name: flap
    target: apiserver
    inject: refuse
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: $down
    every: $every
    repeat: $repeat
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
