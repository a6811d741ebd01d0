version: 1
name: ${service}-response-lost
description: A service carries a call out, but its caller is told of a timeout. So it goes with the first create and the first delete too.
source: https://github.com/kubernetes-csi/external-provisioner/issues/311
params:
  service: service  # `run` takes each of the project's in turn
  within: 75s
faults:
  - name: lose-create
    target: $service
    inject: {loseResponse: {then: {status: {code: 504}}}}
    match: {effect: create}
    optional: true
    times: 1
  - name: lose-delete
    target: $service
    inject: {loseResponse: {then: {status: {code: 504}}}}
    match: {effect: delete}
    optional: true
    times: 1
  - name: lose-any
    target: $service
    inject: {loseResponse: {then: {status: {code: 504}}}}
    times: 1
expect:
  - survives
  - noPanic
  - reconciles: {within: $within}
