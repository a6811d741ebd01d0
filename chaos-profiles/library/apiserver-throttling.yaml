version: 1
name: apiserver-throttling
description: The API server is overloaded, and answers 429 with Retry-After.
source: https://kubernetes.io/docs/concepts/cluster-administration/flow-control/
params:
  retryAfter: 1s
  duration: 6s
  within: 75s
faults:
  - name: throttle
    target: apiserver
    inject: {status: {code: 429, retryAfter: $retryAfter}}
    except: [{resource: leases}, {path: [/healthz, /livez, /readyz]}]  # these have priority
    for: $duration
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - honorsRetryAfter
  - reconciles: {optional: true, within: $within}
