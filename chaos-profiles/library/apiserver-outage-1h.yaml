version: 1
name: apiserver-outage-1h
description: The API server is gone for an hour.
source: https://github.com/openshift/enhancements/blob/master/CONVENTIONS.md
params:
  after: 5s  # from its first watch
  outage: 1h
  within: 20m  # controller-runtime's queue backs off to 1000 s
faults:
  - name: outage
    target: apiserver
    inject: refuse
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: $outage
expect:
  - survives: {allow: [lostLeadership]}
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
  - steady: {optional: true, within: $within}
  - rests
