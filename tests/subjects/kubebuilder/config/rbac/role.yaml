apiVersion: v1
kind: ServiceAccount
metadata: {name: controller-manager, namespace: system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: manager}
rules:
  - {apiGroups: [brownout.example], resources: [caches], verbs: [list, watch]}
  - {apiGroups: [brownout.example], resources: [caches/status], verbs: [update]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: manager}
subjects: [{kind: ServiceAccount, name: controller-manager, namespace: system}]
