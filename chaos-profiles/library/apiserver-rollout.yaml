version: 1
name: apiserver-rollout
description: The API server is replaced. It sends GOAWAY, refuses, and throttles while its caches fill.
source: https://github.com/openshift/enhancements/blob/master/CONVENTIONS.md
params:
  after: 2s  # from its first watch
  refusedAt: 4s
  refused: 3s
  throttledAt: 7s
  throttled: 3s
  within: 75s
faults:
  - name: goaway
    target: apiserver
    inject: goaway
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: 2s
    optional: true  # an idle operator sends nothing to answer
  - name: restart
    target: apiserver
    inject: refuse
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $refusedAt
    for: $refused
  - name: warm-up
    target: apiserver
    inject: {status: {code: 429, retryAfter: 1s}}
    except: {resource: leases}  # leader election has a priority level of its own
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $throttledAt
    for: $throttled
    optional: true  # it may still be backing off
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
