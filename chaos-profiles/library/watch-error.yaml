version: 1
name: watch-error
description: "A watch ends with an ERROR event that is no 410: its version is ahead of the server's."
source: https://github.com/VictoriaMetrics/operator/issues/1322
params:
  resource: "*"
  after: 2s  # from its first watch
  within: 75s
faults:
  - name: error
    target: apiserver
    inject: {watchError: {code: 504, causes: {reason: ResourceVersionTooLarge}}}
    match: {resource: $resource}
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    times: 1
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
