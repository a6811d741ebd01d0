apiVersion: brownout.example/v1
kind: Cache
metadata: {name: sample}
spec: {replicas: 2}
