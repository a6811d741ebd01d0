version: 1
name: token-expired
description: The bearer token expires, and its file has a new one. The subject needs a token file.
source: https://github.com/kiali/kiali/issues/5070
params:
  after: 2s  # from its first watch
  within: 150s  # clients read the file again each minute, and may back off for another
faults:
  - name: expire
    target: apiserver
    inject: expireToken
    trigger: {verb: watch, resource: "*", outcome: ok}
    after: $after
    times: 1
expect:
  - survives: {allow: [lostLeadership]}  # a token is cached for longer than a Lease lasts
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
