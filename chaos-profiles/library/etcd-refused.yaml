version: 1
name: etcd-refused
description: etcd drops its connections and refuses new ones for a while.
source: https://etcd.io/docs/v3.4/op-guide/failures/
params:
  after: 0s
  outage: 10s
  within: 75s
faults:
  - name: outage
    target: etcd
    inject: refuse
    after: $after
    for: $outage
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
