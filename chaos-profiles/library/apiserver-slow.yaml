version: 1
name: apiserver-slow
description: The API server answers every request late.
source: https://github.com/kubernetes/community/blob/master/sig-scalability/slos/api_call_latency.md
params:
  delay: 2s
  jitter: 0s
  after: 0s
  duration: 20s
  within: 75s
faults:
  - name: slow
    target: apiserver
    inject: {latency: {delay: $delay, jitter: $jitter}}
    after: $after
    for: $duration
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
