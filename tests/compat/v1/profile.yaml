version: 1
name: first-call-fails
params: {code: 500}
faults:
  - name: first
    target: apiserver
    match: {verb: get, resource: namespaces}
    inject: {status: {code: $code}}
    times: 1
expect: [survives, noPanic, {recovers: {within: 30s}}]
settle: 1s
