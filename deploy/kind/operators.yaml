# The example operator twice: as it should be, and exiting when its first call fails.
apiVersion: v1
kind: Namespace
metadata:
  name: demo
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: demo}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator, namespace: demo}
rules:
  - {apiGroups: [""], resources: [namespaces, configmaps], verbs: [get, list, watch, create]}
  - {apiGroups: [brownout.example], resources: [widgets, widgets/status], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator, namespace: demo}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects: [{kind: ServiceAccount, name: operator}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: fragile, namespace: demo}
spec:
  selector:
    matchLabels: {app: fragile}
  template:
    metadata:
      labels: {app: fragile}
    spec:
      serviceAccountName: operator
      containers:
        - name: operator
          image: localhost/operator:demo
          args: [--namespace=demo, --flaw=exit-at-startup]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sound, namespace: demo}
spec:
  selector:
    matchLabels: {app: sound}
  template:
    metadata:
      labels: {app: sound}
    spec:
      serviceAccountName: operator
      containers:
        - name: operator
          image: localhost/operator:demo
          args: [--namespace=demo]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
