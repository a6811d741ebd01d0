version: 1
name: apiserver-refused-at-startup
description: The API server is not listening yet when the operator starts.
params:
  outage: 15s
faults:
  - name: outage
    target: apiserver
    inject: refuse
    for: $outage
expect: [survives, noPanic, recovers]
