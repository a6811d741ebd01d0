version: 1
name: apiserver-refused
description: The API server goes away briefly while the operator runs.
source: https://github.com/kube-rs/kube/issues/577
params:
  after: 2s  # from its first watch
  outage: 6s
  maxRate: 10
  within: 75s
faults:
  - name: outage
    target: apiserver
    inject: refuse
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: $outage
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - backsOff: {maxRate: $maxRate}
  - reconciles: {optional: true, within: $within}
