# Spreads an exploration over four pods, each with a local cluster of its own.
# The image is yours: brownout, etcd and kube-apiserver on PATH, a /bin/sh, the operator, and its manifests.
# Afterwards, where the volume is mounted: brownout report /findings/* --report report.html
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: brownout-findings}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: brownout-explore}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A pod that is lost resumes its shard. A verdict is final.
  backoffLimitPerIndex: 2
  podFailurePolicy:
    rules: [{action: FailIndex, onExitCodes: {operator: In, values: [1, 2, 3]}}]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: explore
          image: localhost/your-operator-with-brownout:test
          command: [brownout, explore, --local-cluster, --apply=/manifests, --jobs=4]
          args: ["--shard=$(INDEX)/4", "--out=/findings/$(INDEX)", --, /operator]
          env:
            - name: INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
          resources: {requests: {cpu: "2", memory: 2Gi}}
          volumeMounts: [{name: findings, mountPath: /findings}]
      volumes: [{name: findings, persistentVolumeClaim: {claimName: brownout-findings}}]
