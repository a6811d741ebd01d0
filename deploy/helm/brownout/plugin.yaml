# Helm 4 takes a post-renderer only as a plugin: helm plugin install deploy/helm/brownout
apiVersion: v1
type: postrenderer/v1
name: brownout
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: brownout
