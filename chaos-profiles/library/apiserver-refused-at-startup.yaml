version: 1
name: apiserver-refused-at-startup
description: The API server is not listening yet when the operator starts.
source: OpenShift's cluster-version-operator during bootstrap; https://github.com/knative/serving-operator/issues/125
params:
  outage: 15s
  within: 75s
faults:
  - name: outage
    target: apiserver
    inject: refuse
    for: $outage
expect:
  - survives
  - noPanic
  - recovers: {within: $within}
  - reconciles: {optional: true, within: $within}
