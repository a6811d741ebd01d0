resources: [certificate.yaml]
