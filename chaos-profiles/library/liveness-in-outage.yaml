version: 1
name: liveness-in-outage
description: The API server goes away, and the operator must not call itself dead for that. Set `probe` to its liveness check.
source: https://github.com/cloudnativelabs/kube-router/issues/912
params:
  probe: "echo 'say how to check its liveness, with --set probe=COMMAND'; exit 127"
  after: 2s  # from its first request that succeeds
  outage: 8s
  within: 75s
faults:
  - name: outage
    target: apiserver
    inject: refuse
    trigger: {resource: "*", outcome: ok}
    after: $after
    for: $outage
expect:
  - survives
  - noPanic
  - holds: {name: staysLive, command: 'eval "$probe"', from: outage.start}
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
