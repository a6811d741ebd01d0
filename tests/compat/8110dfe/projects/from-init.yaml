# Read by `brownout run` and `brownout explore`. `brownout init --schema` lists its keys.
version: 1
build: go build -o bin/manager ./cmd
command: ./bin/manager
local-cluster: true
controllers: true
apply:
- config/default
as: deployment/cache-controller-manager
work: config/samples
