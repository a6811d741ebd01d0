version: 1
name: apiserver-untrusted-at-startup
description: The API server first shows a certificate that is not trusted, as during a rotation.
source: https://kubernetes.io/docs/tasks/tls/manual-rotation-of-ca-certificates/
params:
  outage: 8s
  within: 75s
faults:
  - name: bad-certificate
    target: apiserver
    inject: badCertificate
    for: $outage
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
