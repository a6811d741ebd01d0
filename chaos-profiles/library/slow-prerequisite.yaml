version: 1
name: slow-prerequisite
description: An early write is slow, and a later one must wait for it. Set `first` and `later`.
source: https://bugzilla.redhat.com/show_bug.cgi?id=1957775
params:
  first: deployments
  later: clusteroperators
  delay: 10s
  within: 75s
faults:
  - name: slow
    target: apiserver
    inject: {latency: {delay: $delay, direction: upstream}}
    match: {verb: [create, update, patch], resource: $first}
    times: 1
expect:
  - survives
  - noPanic
  - never:
      name: keepsOrder
      match: {verb: [create, update, patch], resource: $later}
      before: {verb: [create, update, patch], resource: $first, outcome: ok}
  - sees: {name: goesOn, match: {verb: [create, update, patch], resource: $later}, within: $within}
