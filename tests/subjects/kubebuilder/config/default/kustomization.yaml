namespace: cache-system
namePrefix: cache-
resources: [../crd, ../rbac, ../manager, ../webhook, ../certmanager]
