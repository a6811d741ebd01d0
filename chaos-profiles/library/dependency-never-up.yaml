version: 1
name: dependency-never-up
description: The target `dependency` never comes up. The subject must give up in time, and say why.
source: https://bugzilla.redhat.com/show_bug.cgi?id=2046181
params:
  budget: 2m
  cause: "(?i)refused|failed to connect|couldn.t connect"
faults:
  - name: down
    target: dependency
    inject: refuse
expect:
  - noPanic
  - fails: {within: $budget, output: $cause}
