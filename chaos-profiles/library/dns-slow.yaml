version: 1
name: dns-slow
description: Every lookup takes seconds.
source: https://man7.org/linux/man-pages/man5/resolv.conf.5.html
params:
  delay: 3s
  jitter: 1s
  duration: 20s
  within: 75s
faults:
  - name: slow
    target: dns
    inject: {latency: {delay: $delay, jitter: $jitter}}
    for: $duration
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
