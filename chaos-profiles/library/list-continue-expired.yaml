version: 1
name: list-continue-expired
description: The second page of a list gets 410 Gone. The subject needs more objects than fit on a page.
source: https://kubernetes.io/docs/reference/using-api/api-concepts/#retrieving-large-results-sets-in-chunks
params:
  resource: "*"
  within: 75s
faults:
  - name: expire
    target: apiserver
    inject: {status: {code: 410}}
    match: {verb: list, resource: $resource, query: {continue: "?*"}}
    times: 1
expect:
  - survives
  - noPanic
  - retries: {untilSuccess: true, within: $within}
  - reconciles: {optional: true, within: $within}
