version: 1
name: nameserver-nxdomain
description: One nameserver never knows the etcd names, and a client must reach etcd anyway. Set `nameserver`.
source: OpenShift's bootstrap on IPv6, where a link-local nameserver came first
params:
  nameserver: fe80::1
  names: [etcd-*]
  etcd: etcd  # the target or the service
  within: 75s
faults:
  - name: wrong-server
    target: dns
    inject: nxdomain
    match: {name: $names, upstream: $nameserver}
    optional: true  # a sound host never asks it
expect:
  - sees: {name: reachesEtcd, target: $etcd, match: {client: [0.0.0.0/0, "::/0"]}, from: start, within: $within}
duration: 0s
