version: 1
name: conflict-storm
description: Every update and patch that names a resourceVersion conflicts for a while. The operator needs work to do.
source: https://kubernetes.io/docs/reference/using-api/api-concepts/#updates-to-existing-resources
params:
  resource: "*"
  duration: 10s
  maxRate: 10
  within: 75s
faults:
  - name: first-conflict
    target: apiserver
    inject: {status: {code: 409}}
    match: {verb: [update, patch], resource: $resource}
    except: {resource: [leases, events]}
    times: 1
    for: 60s
  - name: conflicts
    target: apiserver
    inject: {status: {code: 409}}
    match: {verb: [update, patch], resource: $resource}
    except: {resource: [leases, events]}
    trigger: {rule: first-conflict}
    for: $duration
    optional: true  # it may wait out the storm
expect:
  - survives
  - noPanic
  - retries: {untilSuccess: true, within: $within}
  - backsOff: {maxRate: $maxRate}
  - reconciles: {optional: true, within: $within}
