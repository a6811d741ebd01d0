version: 1
name: crd-missing-at-startup
description: The operator starts before its CRD is installed. Set `group`.
source: https://github.com/operator-framework/operator-sdk/issues/183
params:
  group: YOUR-GROUP
  outage: 15s
  within: 75s
faults:
  - name: missing
    target: apiserver
    inject: {hideApi: {group: $group}} # --set group=NAME
    for: $outage
expect:
  - survives
  - noPanic
  - sees: {match: {verb: watch, group: $group, outcome: ok}, from: missing.end, within: $within}
  - reconciles: {optional: true, within: $within}
