# shellcheck shell=bash
# The parts of `run`, as the first process of its namespaces.
set -euo pipefail
source scripts/lib.sh
[[ $$ == 1 && $(ip -o link | wc -l) == 1 ]] || die "start this through tests/bootstrap/run"
source tests/bootstrap/node.sh

: "${out:?}" "${BROWNOUT_STATIC:?}"
brownout() { "$BROWNOUT_STATIC" "$@"; }

# bootstrap NAME FLAG...
bootstrap() {
  start_node
  # Long enough for the control plane to have started, and too short for it to give up.
  "$BROWNOUT_STATIC" serve --capture --profile bootstrap --set etcd=20s --set apiserver=25s "${@:2}" \
    --report "$out/$1.json" --report "$out/$1.html" --journal "$out/$1.jsonl" >/run/greeting &
  local capture=$! status=0 program
  await "the capture" test -s /run/greeting
  kubeadm init --config /run/kubeadm.yaml --ignore-preflight-errors all --skip-phases addon >"$out/$1.kubeadm.log" 2>&1 ||
    die "kubeadm failed: see $out/$1.kubeadm.log"
  say "kubeadm has finished"
  wait $capture || status=$?
  say "the capture's exit code is $status"
  for program in kubelet kube-apiserver kube-controller-manager kube-scheduler kubeadm; do
    grep -q "\"name\": \"\(.*/\)\?$program\"" "$out/$1.json" || die "the report has no row for $program"
  done
}

# A Service is known by the address that this host dials. A pod's dial to one is forwarded, and so not taken.
services() {
  kube-proxy --kubeconfig "$KUBECONFIG" --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
    --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0 >"$out/kube-proxy.log" 2>&1 &
  await "the default account" kubectl get serviceaccount default
  kubectl run web --image localhost/sh:test --port 80 --expose -- -c 'exec httpd -f -h /etc'
  kubectl run client --image localhost/sh:test -- -c 'exec sleep 1000'
  kubectl wait --for condition=Ready pod/web pod/client --timeout 2m
  local service
  service=$(kubectl get service web -o 'jsonpath={.spec.clusterIP}')
  from_host() { curl -fsS --noproxy '*' --max-time 5 "http://$service/hostname"; }
  from_pod() { kubectl exec client -- /sh -c "wget -qO- http://$service/hostname"; }
  await "kube-proxy" from_host
  "$BROWNOUT_STATIC" serve --capture web=80 --incoming >/run/greeting-2 &
  local capture=$! status=0
  await "the capture" test -s /run/greeting-2
  from_host
  brownout ctl apply - <<<"faults: [{target: web, inject: refuse, match: {upstream: $service}}]"
  from_host || status=$?
  [[ $status == 7 ]] || die "the host's dial to the Service should have been refused"
  from_pod || die "a pod's dial to the Service should not have been taken"
  kill -INT $capture
  wait $capture || true
  from_host
}

# deploy/explore-job.yaml, with less to ask of the node and fewer faults.
shards() {
  import localhost/brownout:explore "$BROWNOUT_STATIC" "bin/sh=$(command -v busybox)" \
    "etcd=$tools/bin/etcd-current" "kube-apiserver=$(command -v kube-apiserver)" "operator=$tools/bin/controller-runtime" \
    manifests/crd.yaml=tests/subjects/widgets.yaml manifests/work.yaml=tests/subjects/widget.yaml
  mkdir /run/findings
  kubectl create -f - <<<'{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "findings"},
    "spec": {"accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/run/findings"}}}'
  sed -e 's|your-operator-with-brownout:test|brownout:explore|; s|--jobs=4|--jobs=1, --faults=status|; s|cpu: "2"|cpu: 100m|' \
    -e 's|/operator]|/operator, --flaw=exit-at-startup]|' deploy/explore-job.yaml | kubectl create -f -
  kubectl wait --for condition=Failed job/brownout-explore --timeout 10m
  local status=0
  brownout report /run/findings/* | tee "$out/shards.txt" || status=$?
  if [[ $status != 1 ]] || ! grep -q '^FAIL  1 finding' "$out/shards.txt" || grep -q '[0-9] untried' "$out/shards.txt"; then
    die "the merged shards should have one finding, and no untried case"
  fi
}

for part; do
  case $part in
    plain) bootstrap plain ;;
    pki) bootstrap pki --pki /etc/kubernetes/pki ;;
    services | shards) "$part" ;;
    *) die "there is no part named $part" ;;
  esac
done
