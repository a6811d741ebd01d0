version: 1
name: ${service}-throttling
description: A service throttles its caller for a while.
source: https://docs.aws.amazon.com/sdkref/latest/guide/feature-retry-behavior.html
params:
  service: service  # `run` takes each of the project's in turn
  after: 1s  # from its first answer
  duration: 8s
  maxRate: 10
  within: 75s
faults:
  - name: throttling
    target: $service
    inject: {status: {code: 429, retryAfter: 1s}}
    trigger: {outcome: ok}
    after: $after
    for: $duration
expect:
  - survives
  - noPanic
  - backsOff: {target: $service, maxRate: $maxRate}
  - rests
  - reconciles: {within: $within}
