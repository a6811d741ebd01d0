version: 1
name: leader-frozen
description: The leader is frozen for longer than its Lease, as in a paused VM. Once thawed, it must notice within the Lease's duration.
source: https://pkg.go.dev/k8s.io/client-go/tools/leaderelection
params:
  after: 5s
  outage: 25s
  within: 75s
steps:
  - {freeze: $outage, replica: leader, after: $after}
expect:
  - survives: {allow: [lostLeadership]}
  - noPanic
  - stepsDown
  - failsOver: {within: $within}
  - reconciles: {optional: true, within: $within}
