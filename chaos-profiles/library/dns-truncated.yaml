version: 1
name: dns-truncated
description: An answer over UDP has only its first record, so the client must ask over TCP. It needs a name with several.
source: https://github.com/ovn-kubernetes/ovn-kubernetes/issues/3556
params:
  name: "*"
  duration: 10s
  within: 30s
faults:
  - name: truncate
    target: dns
    inject: {truncate: {keep: 1}}
    match: {name: $name}
    for: $duration
expect:
  - survives
  - noPanic
  - sees: {name: asksOverTcp, target: dns, match: {transport: tcp, name: $name}, within: $within}
