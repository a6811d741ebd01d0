version: 1
name: watch-stalled
description: Open watches stop delivering events for good, while their connection stays healthy.
source: https://github.com/nolar/kopf/issues/585
params:
  resource: "*"
  after: 2s  # from its first watch
  within: 11m  # clients ask the server to end a watch after at most 10
faults:
  - name: stall
    target: apiserver
    inject: watchStall
    match: {resource: $resource}
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: 100ms
    release: never
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true}
