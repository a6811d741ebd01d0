# endState: unlike a clean run, secrets default/a-scratch is left over
# brownout run findings/restart-on-patch-widgets-brownout-example-status-default-eb57.yaml --local-cluster --apply widgets.yaml --apply widget.yaml -- controller-runtime --scratch --flaw leak,nil-pointer
version: 1
name: restart-on-patch-widgets-brownout-example-status-default-eb57
description: "restart on patch widgets.brownout.example/status default/a"
params:
  endState: findings/exploration/end-state.json
steps:
  - restart: true
    from: fault.hit
    after: "500ms"
faults:
  - name: fault
    target: apiserver
    match:
      verb: patch
      group: brownout.example
      resource: widgets
      subresource: status
      namespace: default
      name: a
    inject:
      loseResponse:
        then: hang
    times: 1
    release: never
expect:
  - survives: {}
  - noPanic: {}
  - converges:
      name: endState
      command: "\"$BROWNOUT_BIN\" state check \"$endState\" --hold 3s"
      within: "6s"
settle: "2s"
