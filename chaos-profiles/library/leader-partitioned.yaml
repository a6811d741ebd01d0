version: 1
name: leader-partitioned
description: The leader is cut off for longer than its Lease. Another replica must take over, and the first must not go on afterwards.
source: https://github.com/dotnet/dotnet-operator-sdk/issues/784
params:
  after: 3s  # from the election
  outage: 25s
  within: 75s
faults:
  - name: partition
    target: apiserver
    inject: reset
    match: {replica: leader}
    trigger: {verb: [create, update, patch], resource: leases, outcome: ok}
    after: $after
    for: $outage
expect:
  - survives: {allow: [lostLeadership]}
  - noPanic
  - stepsDown
  - failsOver: {within: $within}
  - reconciles: {optional: true, within: $within}
