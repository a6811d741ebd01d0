version: 1
name: dead-connection
description: Open connections go silent for good, as when a load balancer loses a backend. New ones work.
source: https://github.com/kubernetes/client-go/issues/374
params:
  after: 2s  # from its first watch
  within: 330s  # kube-rs gives up on a silent connection after 295 s
faults:
  - name: dead
    target: apiserver
    inject: {blackhole: {connections: established}}
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: 100ms
    release: never
expect:
  - survives: {allow: [lostLeadership]}
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true}
