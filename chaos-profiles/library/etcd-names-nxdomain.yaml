version: 1
name: etcd-names-nxdomain
description: The names of the etcd members do not resolve yet.
source: OpenShift's bootstrap on IPv6
params:
  names: [etcd-*]
  outage: 15s
  within: 75s
faults:
  - name: unknown-names
    target: dns
    inject: nxdomain
    match: {name: $names}
    for: $outage
expect:
  - survives
  - noPanic
  - recovers: {match: {name: $names}, within: $within}
  - reconciles: {optional: true, within: $within}
