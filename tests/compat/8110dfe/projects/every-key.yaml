version: 1
build: go build -o bin/manager ./cmd
command: [./bin/manager, "--kubeconfig={kubeconfig}"]
local-cluster: true
controllers: true
kubeconfig: kubeconfig
context: kind-kind
apply: [config/default, chart]
values: values.yaml
namespace: operators
as: deployment/manager:manager
work: config/samples
job: false
start-when: starting manager
isolate: always
publish: ["8080", "127.0.0.1:9090:90"]
targets:
  - name: etcd
    upstream: 127.0.0.1:1
    listen: 127.0.0.1:0
    protocol: etcd
    cert: server.crt
    key: server.key
    client-ca: ca.crt
    upstream-ca: ca.crt
    upstream-cert: admin.crt
    upstream-key: admin.key
    upstream-name: api.test
    upstream-tls: true
    lend-to: [other]
change: config/samples/larger.yaml
ignore: [events, /status/lastSeen, configmaps/data/time]
skip: {resource: leases}
fail-on: wrongState
known: known-findings
