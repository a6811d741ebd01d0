version: 1
name: watch-expired
description: A watch ends with 410 Gone, so the operator must list again.
source: https://github.com/fabric8io/kubernetes-client/issues/1961
params:
  resource: "*"
  after: 2s  # from its first watch
  within: 75s
faults:
  - name: expire
    target: apiserver
    inject: watchExpire
    match: {resource: $resource}
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    times: 1
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - listsAgain: {within: $within}
  - reconciles: {optional: true, within: $within}
