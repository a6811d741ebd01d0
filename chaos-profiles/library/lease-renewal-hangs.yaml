version: 1
name: lease-renewal-hangs
description: One renewal of the leader's Lease is never answered.
source: https://github.com/kubernetes-sigs/controller-runtime/issues/3028
params:
  duration: 20s  # longer than the renew deadline
faults:
  - name: hang
    target: apiserver
    inject: hang
    match: {verb: [update, patch], resource: leases}
    skip: 1
    times: 1
    release: never
expect:
  - survives
  - noPanic
  - sees: {name: renews, match: {verb: [update, patch], resource: leases, outcome: ok}}
  - reconciles: {optional: true}
duration: $duration
