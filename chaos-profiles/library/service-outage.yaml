version: 1
name: ${service}-outage
description: A service goes away briefly while the operator has work for it.
source: https://github.com/openshift/enhancements/blob/master/CONVENTIONS.md
params:
  service: service  # `run` takes each of the project's in turn
  after: 1s  # from its first answer
  outage: 8s
  maxRate: 10
  within: 75s
faults:
  - name: outage
    target: $service
    inject: refuse
    trigger: {outcome: ok}
    after: $after
    for: $outage
expect:
  - survives
  - noPanic
  - backsOff: {target: $service, maxRate: $maxRate}
  - reconciles: {within: $within}
