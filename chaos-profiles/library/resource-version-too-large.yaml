version: 1
name: resource-version-too-large
description: After a watch fails, the server is behind, and turns down a list that names the last version seen.
source: https://github.com/kubernetes/kubernetes/issues/91073
params:
  resource: "*"
  after: 2s  # from its first watch
  behind: 10s
  within: 75s
faults:
  - name: end
    target: apiserver
    inject: {watchError: {code: 500, message: "etcdserver: no leader"}}
    match: {resource: $resource}
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    times: 1
  - name: behind
    target: apiserver
    inject: {status: {code: 504, causes: {reason: ResourceVersionTooLarge}, retryAfter: 1s}}
    match: {verb: list, resource: $resource, query: {resourceVersion: "[1-9]*"}}
    trigger: {rule: end}
    for: $behind
    times: 1
    optional: true  # a client that lists with no version never meets it
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
