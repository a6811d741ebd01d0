resources: [cache.yaml]
