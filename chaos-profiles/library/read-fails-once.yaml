version: 1
name: read-fails-once
description: Now and then, one read fails with 500. Healthy work must stay healthy.
source: https://github.com/kubernetes/community/blob/master/contributors/devel/sig-architecture/api-conventions.md
params:
  within: 75s
faults:
  - name: first
    target: apiserver
    inject: {status: {code: 500}}
    match: {verb: [get, list], resource: "*"}
    except: [{resource: leases}, {verb: watch}]
    trigger: {subresource: status, outcome: ok}
    times: 1
  - name: second
    target: apiserver
    inject: {status: {code: 500}}
    match: {verb: [get, list], resource: "*"}
    except: [{resource: leases}, {verb: watch}]
    trigger: {rule: first}
    after: 4s
    skip: 1
    times: 1
    optional: true
  - name: third
    target: apiserver
    inject: {status: {code: 500}}
    match: {verb: [get, list], resource: "*"}
    except: [{resource: leases}, {verb: watch}]
    trigger: {rule: second}
    after: 4s
    skip: 2
    times: 1
    optional: true
expect:
  - survives
  - noPanic
  - steady: {within: $within}
  - reconciles: {optional: true, within: $within}
  - rests
