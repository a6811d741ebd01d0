version: 1
name: etcd-watch-compacted
description: etcd cancels a watch because its revision was compacted, so the client must read again.
source: https://github.com/apache/apisix/issues/2680
params:
  key: "*"
  after: 2s  # from its first watch
  within: 75s
faults:
  - name: compact
    target: etcd
    inject: {etcdError: compacted}
    match: {method: Watch, key: $key}
    trigger: {method: Watch, key: $key, outcome: ok}
    after: $after
    times: 1
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - sees: {name: readsAgain, match: {method: [Range, RangeStream, Txn], key: $key, outcome: ok}, within: $within}
