version: 1
name: first-create-fails
faults:
  - name: first
    target: apiserver
    match: {verb: create, resource: configmaps}
    inject: {status: {code: 500}}
    times: 1
expect:
  - survives
  - noPanic
  - retries: {within: 30s}
  - reconciles: {within: 30s}
settle: 1s
