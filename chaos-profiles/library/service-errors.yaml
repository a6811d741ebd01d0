version: 1
name: ${service}-errors
description: A service answers every call with an error for a while, each with a request id of its own.
source: https://github.com/longhorn/longhorn/issues/5030
params:
  service: service  # `run` takes each of the project's in turn
  after: 1s  # from its first answer
  duration: 8s
  maxRate: 10
  within: 75s
faults:
  - name: errors
    target: $service
    inject: {status: {code: 503}}
    trigger: {outcome: ok}
    after: $after
    for: $duration
expect:
  - survives
  - noPanic
  - backsOff: {target: $service, maxRate: $maxRate}
  - rests
  - reconciles: {within: $within}
