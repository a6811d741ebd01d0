version: 1
name: etcd-slow
description: etcd answers late, as with a slow disk.
source: https://etcd.io/docs/v3.5/tuning/
params:
  delay: 500ms
  jitter: 300ms
  duration: 20s
  within: 75s
faults:
  - name: slow
    target: etcd
    inject: {latency: {delay: $delay, jitter: $jitter}}
    for: $duration
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
