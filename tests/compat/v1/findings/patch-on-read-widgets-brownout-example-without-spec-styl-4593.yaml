# noPanic: recovered Go panic at 0.9 s: E1226 09:59:12.293761   26697 runtime.go:144] "Observed a panic" controller="widget" controllerGroup="brownout.example" controllerKind="Widget" Widget="default/a" namespace="default" name="a" reconcileID="6ee6af05-c9b7-4ccc-b707-0b5dce3a6b3b" panic="runtime error: invalid memory address or nil point
# brownout run findings/patch-on-read-widgets-brownout-example-without-spec-styl-4593.yaml --local-cluster --apply widgets.yaml --apply widget.yaml -- controller-runtime --scratch --flaw leak,nil-pointer
version: 1
name: patch-on-read-widgets-brownout-example-without-spec-styl-4593
description: "patch on read widgets.brownout.example without /spec/style"
faults:
  - name: fault
    target: apiserver
    match:
      group: brownout.example
      resource: widgets
    inject:
      patch:
        remove:
          - /spec/style
duration: "5s"
expect:
  - survives: {}
  - noPanic: {}
settle: "12s"
