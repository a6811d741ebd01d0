{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $authority := genCA "cache" 1 }}
{{- $certificate := genSignedCert $host nil (list $host) 1 $authority }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .Release.Name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }}}
rules:
  - {apiGroups: [brownout.example, apps], resources: [caches, caches/status, statefulsets], verbs: [list, watch, create, update]}
  - {apiGroups: [coordination.k8s.io, ""], resources: [leases, events], verbs: [get, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ .Release.Name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}]
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data:
  tls.crt: {{ $certificate.Cert | b64enc }}
  tls.key: {{ $certificate.Key | b64enc }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {app: {{ .Release.Name }}}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      serviceAccountName: {{ .Release.Name }}
      containers:
        - name: manager
          image: controller:latest
          args: [--leader-elect]
          env: [{name: CLUSTER_DOMAIN, value: {{ required "clusterDomain is needed" .Values.clusterDomain | quote }}}]
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: certificate, mountPath: /tmp/k8s-webhook-server/serving-certs}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: certificate, secret: {secretName: {{ .Release.Name }}}}
{{- range $kind, $verb := dict "Mutating" "mutate" "Validating" "validate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata: {name: {{ $.Release.Name }}}
webhooks:
  - name: {{ $verb }}.brownout.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      caBundle: {{ $authority.Cert | b64enc }}
      service: {name: {{ $.Release.Name }}, namespace: {{ $.Release.Namespace }}, path: /{{ $verb }}-brownout-example-v1-cache}
    rules: [{apiGroups: [brownout.example], apiVersions: [v1], resources: [caches], operations: [CREATE, UPDATE]}]
{{- end }}
