apiVersion: v1
kind: Service
metadata: {name: webhook-service, namespace: system}
spec:
  selector: {control-plane: controller-manager}
  ports: [{port: 443, targetPort: webhooks}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutate
  annotations: {cert-manager.io/inject-ca-from: cache-system/cache-serving-cert}
webhooks:
  - name: mutate.brownout.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: webhook-service, namespace: system, path: /mutate-brownout-example-v1-cache}
    rules: [{apiGroups: [brownout.example], apiVersions: [v1], resources: [caches], operations: [CREATE, UPDATE]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validate
  annotations: {cert-manager.io/inject-ca-from: cache-system/cache-serving-cert}
webhooks:
  - name: validate.brownout.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: webhook-service, namespace: system, path: /validate-brownout-example-v1-cache}
    rules: [{apiGroups: [brownout.example], apiVersions: [v1], resources: [caches], operations: [CREATE, UPDATE]}]
