version: 1
targets:
  - {name: web, protocol: http, upstream: "127.0.0.1:1"}
