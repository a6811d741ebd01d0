version: 1
name: lease-lost
description: The leader cannot renew its Lease, and must write nothing once that has run out.
source: https://github.com/cilium/cilium/issues/42920
params:
  after: 2s  # from when it first holds the Lease
faults:
  - name: cut-off
    target: apiserver
    inject: {status: {code: 500}}
    match: {resource: leases}
    trigger: {verb: [create, update, patch], resource: leases, outcome: ok}
    after: $after
expect:
  - survives: {allow: [lostLeadership]}
  - noPanic
  - stepsDown
duration: 0s
