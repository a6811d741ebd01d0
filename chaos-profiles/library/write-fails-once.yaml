version: 1
name: write-fails-once
description: One write fails with 500. The operator needs work to do.
source: https://kubernetes.io/docs/reference/using-api/api-concepts/
params:
  resource: "*"
  within: 75s
faults:
  - name: fail
    target: apiserver
    inject: {status: {code: 500}}
    match: {verb: [create, update, patch, delete], resource: $resource}
    except: {resource: [leases, events, "*reviews"]}  # a review is a question, not a write
    times: 1
expect:
  - survives
  - noPanic
  - retries: {within: $within}
  - reconciles: {optional: true, within: $within}
