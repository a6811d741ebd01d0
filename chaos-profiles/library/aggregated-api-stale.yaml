version: 1
name: aggregated-api-stale
description: An unrelated aggregated API is broken, so discovery is incomplete.
source: https://github.com/minio/operator/issues/1443
params:
  group: metrics.k8s.io
  duration: 15s
  within: 75s
faults:
  - name: stale
    target: apiserver
    inject: {staleApi: {group: $group}}
    for: $duration
    optional: true  # an operator that runs no discovery is safe
expect:
  - survives
  - noPanic
  - reconciles: {optional: true, within: $within}
