version: 1
name: watch-expiries
description: Every watch ends with 410 Gone, a hundred times. Listing again must leave nothing behind.
source: https://github.com/kubernetes/kubernetes/issues/35015
params:
  after: 5s  # from its first watch
  every: 8m
  repeat: 100
  within: 75s
faults:
  - name: expire
    target: apiserver
    inject: {watchExpire: {watches: established}}
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: 500ms
    every: $every
    repeat: $repeat
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - noLeaks
  - reconciles: {optional: true, within: $within}
  - rests
