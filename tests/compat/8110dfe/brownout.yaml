command: controller-runtime --parts --flaw needs-event
local-cluster: true
apply: widgets.yaml
work: widget.yaml
