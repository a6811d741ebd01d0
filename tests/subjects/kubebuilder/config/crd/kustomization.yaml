resources: [caches.yaml]
