version: 1
name: dns-flaky
description: Some lookups fail, and some get no answer.
source: https://man7.org/linux/man-pages/man5/resolv.conf.5.html
params:
  failing: 0.5
  lost: 0.2
  duration: 20s
  within: 75s
faults:
  - name: first  # chance alone may spare a subject that resolves one name once
    target: dns
    inject: servfail
    times: 1
    for: $duration
  - name: servfail
    target: dns
    inject: servfail
    probability: $failing
    for: $duration
    optional: true
  - name: lost
    target: dns
    inject: hang
    probability: $lost
    for: $duration
    optional: true
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
