version: 1
name: create-response-lost
description: A create succeeds, but its caller is told of a timeout. Set `ready` to a check that finds no duplicate.
source: https://github.com/kubernetes/kubernetes/issues/108665
params:
  resource: "*"
  ready: "echo 'say what ready means, with --set ready=COMMAND'; exit 127"
  within: 75s
faults:
  - name: lose
    target: apiserver
    inject:
      loseResponse: {then: {status: {code: 500, message: "etcdserver: request timed out"}}}
    match: {verb: create, resource: $resource}
    except: {resource: [leases, events, "*reviews"]}  # a review is a question, not a write
    times: 1
expect:
  - survives
  - noPanic
  - converges: {command: 'eval "$ready"', within: $within}
