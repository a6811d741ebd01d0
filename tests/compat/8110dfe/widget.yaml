apiVersion: brownout.example/v1
kind: Widget
metadata: {name: a}
spec:
  replicas: 1
