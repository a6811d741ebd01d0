version: 1
name: conflict-storm
description: Every update and patch conflicts for a while. The operator needs work to do.
source: https://kubernetes.io/docs/reference/using-api/api-concepts/#updates-to-existing-resources
params:
  resource: "*"
  duration: 10s
  maxRate: 10
  within: 75s
faults:
  - name: conflicts
    target: apiserver
    inject: {status: {code: 409}}
    match: {verb: [update, patch], resource: $resource}
    except: {resource: [leases, events]}
    for: $duration
expect:
  - survives
  - noPanic
  - retries: {within: $within}
  - backsOff: {maxRate: $maxRate}
