version: 1
name: lease-lost
description: The leader cannot renew its Lease, and then finds that a rival has it. It must write nothing once its own time has run out.
source: https://github.com/cilium/cilium/issues/42920; https://github.com/dotnet/dotnet-operator-sdk/issues/784
params:
  after: 2s  # from when it first holds the Lease
faults:
  - name: cut-off
    target: apiserver
    inject: {status: {code: 500}}
    match: {resource: leases}
    trigger: {verb: [create, update, patch], resource: leases, outcome: ok}
    after: $after
    times: 1
  - name: no-renewals
    target: apiserver
    inject: {status: {code: 500}}
    match: {resource: leases, verb: [create, update, patch]}
    trigger: {rule: cut-off}
    optional: true
  - name: no-reads
    target: apiserver
    inject: {status: {code: 500}}
    match: {resource: leases, verb: get}
    trigger: {rule: cut-off}
    for: 5s
    optional: true
  - name: rival
    target: apiserver
    inject: {patch: {set: {/spec/holderIdentity: rival}}}
    match: {resource: leases, verb: get}
    trigger: {rule: cut-off}
    after: 5s
    optional: true
expect:
  - survives: {allow: [lostLeadership]}
  - noPanic
  - stepsDown
duration: 0s
