version: 1
name: etcd-refused
description: etcd drops its connections and refuses new ones for a while.
params:
  after: 0s
  outage: 10s
faults:
  - name: outage
    target: etcd
    inject: refuse
    after: $after
    for: $outage
expect: [survives, noPanic, recovers]
