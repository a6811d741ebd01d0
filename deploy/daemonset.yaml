# Captures on the nodes that you label. They need `nft`.
#   kubectl label node NODE brownout.example/capture=true
#   kubectl apply -f deploy/daemonset.yaml
#   kubectl -n brownout exec daemonset/capture -- /brownout ctl apply etcd-names-nxdomain
# Each pod captures for ten minutes, even if it restarts; delete it for ten more. A fault on
# `apiserver` also hits the kubelet, which then cannot hear of a deletion until the fault ends.
apiVersion: v1
kind: Namespace
metadata:
  name: brownout
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: capture, namespace: brownout}
spec:
  selector:
    matchLabels: {app: brownout-capture}
  template:
    metadata:
      labels: {app: brownout-capture}
    spec:
      nodeSelector: {brownout.example/capture: "true"}
      tolerations: [{operator: Exists}]
      hostNetwork: true
      hostPID: true  # with NET_RAW, SYS_PTRACE and DAC_READ_SEARCH, to tell programs apart
      automountServiceAccountToken: false
      containers:
        - name: capture
          image: localhost/brownout:0.1.0
          imagePullPolicy: IfNotPresent
          args: [serve, --capture, --for=10m, --stay, --host-root=/host, --state=/run/brownout/state.json]
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN, SYS_CHROOT, NET_RAW, SYS_PTRACE, DAC_READ_SEARCH]}
          readinessProbe:
            exec: {command: [/brownout, ctl, status]}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: host, mountPath: /host, readOnly: true}
            - {name: state, mountPath: /run/brownout}
      volumes:
        - {name: host, hostPath: {path: /}}
        - {name: state, emptyDir: {medium: Memory}}
