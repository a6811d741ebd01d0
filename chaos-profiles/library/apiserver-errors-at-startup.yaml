version: 1
name: apiserver-errors-at-startup
description: The API server listens but is not ready, and answers 503.
source: https://kubernetes.io/docs/reference/using-api/health-checks/
params:
  code: 503
  retryAfter: 5s
  outage: 8s
  within: 75s
faults:
  - name: not-ready
    target: apiserver
    inject: {status: {code: $code, retryAfter: $retryAfter}}
    for: $outage
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
