apiVersion: brownout.example/v1
kind: Widget
metadata: {name: a}
spec:
  style: {color: red}
