version: 1
name: apiserver-unreachable-at-startup
description: Dials to the API server time out when the operator starts.
source: https://github.com/kube-rs/controller-rs/issues/143
params:
  outage: 40s
  within: 75s
faults:
  - name: outage
    target: apiserver
    inject: {blackhole: {connections: new}}
    for: $outage
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
