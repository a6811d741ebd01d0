apiVersion: brownout.example/v1
kind: Widget
metadata: {name: a}
spec:
  replicas: 1
---
apiVersion: brownout.example/v1
kind: Gadget
metadata: {name: b}
spec:
  replicas: 1
