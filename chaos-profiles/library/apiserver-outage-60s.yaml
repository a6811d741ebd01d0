version: 1
name: apiserver-outage-60s
description: The API server is gone for a minute, which OpenShift asks leader election to outlast.
source: https://github.com/openshift/enhancements/blob/master/CONVENTIONS.md
params:
  after: 5s  # from its first watch
  outage: 60s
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
  - reconciles: {optional: true, within: $within}
