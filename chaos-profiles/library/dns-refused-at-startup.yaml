version: 1
name: dns-refused-at-startup
description: No nameserver is listening yet when the operator starts.
source: https://kubernetes.io/docs/tasks/administer-cluster/dns-debugging-resolution/
params:
  outage: 15s
  within: 75s
faults:
  - name: outage
    target: dns
    inject: refuse
    for: $outage
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
