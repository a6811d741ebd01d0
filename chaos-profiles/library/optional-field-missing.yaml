version: 1
name: optional-field-missing
description: An optional field is absent from every object. Set `resource`, `field` and `ready`.
source: https://bugzilla.redhat.com/show_bug.cgi?id=2115358; https://github.com/percona/percona-postgresql-operator/issues/699
params:
  resource: YOUR-RESOURCE
  field: /spec/failureDomains
  ready: "echo 'say what ready means, with --set ready=COMMAND'; exit 127"
  within: 75s
faults:
  - name: absent
    target: apiserver
    inject: {patch: {remove: $field}}
    match: {resource: $resource} # --set resource=NAME
expect:
  - survives
  - noPanic
  - converges: {command: 'eval "$ready"', within: $within}
duration: 0s
