# Any cluster of Kubernetes 1.29 or later will do. The label is for deploy/daemonset.yaml.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: brownout
nodes:
  - role: control-plane
    labels: {brownout.example/capture: "true"}
