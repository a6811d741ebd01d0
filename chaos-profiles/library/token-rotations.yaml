version: 1
name: token-rotations
description: The bearer token is replaced each hour, through a day and its resyncs. The subject needs a token file.
source: https://github.com/kiali/kiali/issues/5070
params:
  after: 5s  # from its first watch
  every: 1h
  repeat: 25
  within: 150s  # clients read the file again each minute, and may back off for another
faults:
  - name: expire
    target: apiserver
    inject: expireToken
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    for: 1s
    every: $every
    repeat: $repeat
expect:
  - survives: {allow: [lostLeadership]}  # a token is cached for longer than a Lease lasts
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
  - rests
