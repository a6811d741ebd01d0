version: 1
name: watch-event-missed
description: The operator never sees one state of an object. Set `resource`, `change` and `ready`.
source: https://github.com/instaclustr/cassandra-operator/issues/398
params:
  resource: YOUR-RESOURCE
  object: "*"
  type: MODIFIED
  change: "echo 'say what happens to the object, with --set change=COMMAND'; exit 127"
  ready: "echo 'say what ready means, with --set ready=COMMAND'; exit 127"
  after: 2s  # from its first watch
  within: 75s
steps:
  - {run: 'eval "$change"', from: miss.start}
faults:
  - name: miss
    target: apiserver
    inject: {watchDrop: {type: $type}}
    match:
      resource: $resource # --set resource=PLURAL
      object: $object
    trigger: {verb: watch, resource: $resource, outcome: ok}
    after: $after
    times: 1
expect:
  - survives
  - noPanic
  - converges: {command: 'eval "$ready"', within: $within}
