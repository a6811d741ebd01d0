version: 1
name: apiserver-slow
description: The API server answers every request late.
params:
  delay: 2s
  jitter: 0s
  after: 0s
  duration: 20s
faults:
  - name: slow
    target: apiserver
    inject:
      latency: {delay: $delay, jitter: $jitter}
    after: $after
    for: $duration
expect: [survives, noPanic, recovers]
