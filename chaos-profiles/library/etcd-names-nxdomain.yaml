version: 1
name: etcd-names-nxdomain
description: The names of the etcd members do not resolve yet.
params:
  names: [etcd-*]
  outage: 15s
faults:
  - name: unknown-names
    target: dns
    match: {name: $names}
    inject: nxdomain
    for: $outage
expect:
  - survives
  - noPanic
  - recovers: {match: {name: $names}}
