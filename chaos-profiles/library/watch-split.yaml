version: 1
name: watch-split
description: Events arrive across several HTTP chunks. If nothing else makes events, set `change`.
source: https://github.com/fluent/fluent-bit/issues/11268
params:
  resource: "*"
  size: 64
  change: "true"  # a command that changes a watched object
  duration: 10s
  within: 75s
steps:
  - {run: 'eval "$change"', from: split.start, after: 1s}
faults:
  - name: split
    target: apiserver
    inject: {watchSplit: {size: $size}}
    match: {resource: $resource}
    trigger: {verb: watch, resource: "*", outcome: ok}
    for: $duration
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
