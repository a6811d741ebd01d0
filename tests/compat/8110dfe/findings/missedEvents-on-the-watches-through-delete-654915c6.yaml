# endState: after `caught-up`, unlike a clean run, configmaps default/a-0 is left over
# brownout run findings/missedEvents-on-the-watches-through-delete-654915c6.yaml
version: 1
name: missedEvents-on-the-watches-through-delete-654915c6
description: missedEvents on the watches through `delete`
stages:
- name: start
- name: raise
  do:
    set:
      object: Widget/a
      field: /spec/replicas
      to: 2
- name: lower
  do:
    set:
      object: Widget/a
      field: /spec/replicas
      to: 1
- name: delete
  do:
    delete: {}
  compare: false
- name: caught-up
faults:
- name: fault
  target: apiserver
  except:
    resource: leases
  inject:
    watchStall:
      then: expire
  during:
  - delete
expect:
- survives
- noPanic
- endState:
    file: findings/exploration/end-states.json
    within: 8s
settle: 0s
