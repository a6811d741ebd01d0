apiVersion: v1
kind: Namespace
metadata: {name: system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: system}
data: {CLUSTER_DOMAIN: cluster.local}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-manager, namespace: system}
spec:
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels: {control-plane: controller-manager}
    spec:
      serviceAccountName: controller-manager
      containers:
        - name: manager
          image: controller:latest
          command: [/manager]
          args: [--leader-elect, "--health-probe-bind-address=:8081"]
          envFrom: [{configMapRef: {name: settings}}]
          ports: [{name: webhooks, containerPort: 9443}]
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            initialDelaySeconds: 15
          volumeMounts: [{name: certificate, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}]
      volumes: [{name: certificate, secret: {secretName: webhook-server-cert}}]
