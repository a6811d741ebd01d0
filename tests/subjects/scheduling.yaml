# Work for kube-scheduler: one pod, and a node that has room for it.
apiVersion: v1
kind: Node
metadata: {name: node}
status:
  allocatable: {cpu: "1", memory: 1Gi, pods: "10"}
  capacity: {cpu: "1", memory: 1Gi, pods: "10"}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers: [{name: web, image: web}]
  tolerations: [{operator: Exists}]
