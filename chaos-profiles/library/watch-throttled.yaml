version: 1
name: watch-throttled
description: One watch is answered with 429.
source: https://github.com/nolar/kopf/issues/962
params:
  resource: "*"
  within: 75s
faults:
  - name: throttle
    target: apiserver
    inject: {status: {code: 429, retryAfter: 1s}}
    match: {verb: watch, resource: $resource}
    times: 1
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
