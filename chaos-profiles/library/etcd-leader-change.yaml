version: 1
name: etcd-leader-change
description: etcd has no leader for a moment, and then says that it has another.
source: https://etcd.io/docs/v3.4/op-guide/failures/
params:
  after: 0s
  election: 2s
  within: 75s
faults:
  - name: no-leader
    target: etcd
    inject: {etcdError: noLeader}
    after: $after
    for: $election
  - name: changed
    target: etcd
    inject: {etcdError: leaderChanged}
    match: {method: Range}  # only a read that waits for the leader gets this error
    trigger: {rule: no-leader}
    after: $election
    times: 1
    optional: true
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
