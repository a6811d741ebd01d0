version: 1
name: ${service}-hang
description: A service takes one call, and never answers it.
source: https://github.com/opensearch-project/opensearch-k8s-operator/issues/1458
params:
  service: service  # `run` takes each of the project's in turn
  within: 75s
faults:
  - name: hang
    target: $service
    inject: hang
    release: never
    times: 1
expect:
  - survives
  - noPanic
  - reconciles: {within: $within}
