version: 1
name: leader-killed
description: The leader is killed, and so never gives up its Lease. The work must go on once that has run out.
source: https://kubernetes.io/docs/concepts/architecture/leases/
params:
  after: 5s
  within: 5m  # OpenShift's Lease lasts 137 s, and a standby may look only once a minute
steps:
  - {crash: true, replica: leader, after: $after}
expect:
  - survives: {allow: [lostLeadership]}
  - noPanic
  - failsOver: {within: $within}
  - reconciles: {optional: true, within: $within}
