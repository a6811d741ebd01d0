version: 1
name: bootstrap
description: DNS, etcd and the API server come up late, in turn.
source: https://github.com/openshift/installer/blob/main/docs/user/overview.md
params:
  dns: 5s
  etcd: 10s
  apiserver: 15s
  within: 75s
  settle: 75s  # kube-apiserver gives its start-up hooks a minute, and then exits
faults:
  - name: dns-late
    target: dns
    inject: servfail
    for: $dns
    optional: true  # not every subject resolves a name
  - name: etcd-late
    target: etcd
    inject: refuse
    for: $etcd
    optional: true
  - name: apiserver-late
    target: apiserver
    inject: refuse
    for: $apiserver
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
settle: $settle
