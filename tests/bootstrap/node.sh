# shellcheck shell=bash
# A machine for kubeadm, made of namespaces: files, a network, containerd, images and a kubelet.

export KUBECONFIG=/etc/kubernetes/admin.conf
readonly address=10.0.0.1 version=v1.34.3

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || die "$1 did not come"
    sleep 0.1
  done
}

# conda-forge's programs link no library, and yet need the loader.
import() {
  local archive loader
  loader=$(ldd /bin/sh | grep -o '/[^ ]*ld-linux[^ ]*')
  archive=$(IMAGE_USER=0 IMAGE_FOLDER=/run/archives scripts/image "$@" "${loader#/}=$loader")
  ctr --namespace k8s.io images import "$archive" >/dev/null
  rm "$archive"
}

make_files_private() {
  local folder shared
  for folder in /run /var/lib /var/log; do mount -t tmpfs none $folder; done
  mkdir /run/etc /run/etc-work
  mount -t overlay none -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work /etc
  rm -rf /etc/resolv.conf /etc/hosts /etc/kubernetes /etc/cni
  echo "nameserver 127.0.0.1" >/etc/resolv.conf
  printf '127.0.0.1 localhost\n%s node\n' $address >/etc/hosts
  # A kubelet sets sysctls that no namespace holds, so it gets copies of those.
  for shared in kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes} vm/{overcommit_memory,panic_on_oom}; do
    cat "/proc/sys/$shared" >"/run/${shared##*/}"
    mount --bind "/run/${shared##*/}" "/proc/sys/$shared"
  done
  mount --make-rshared /
}

write_configuration() {
  mkdir -p /etc/cni/net.d
  echo '{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
    "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}' >/etc/cni/net.d/pods.conflist
  cat >/run/containerd.toml <<END
version = 2
[plugins.'io.containerd.grpc.v1.cri']
sandbox_image = 'localhost/pause:3.10.1'
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = '/usr/lib/cni'
[plugins.'io.containerd.internal.v1.opt']
path = '/run/opt'
END
  cat >/run/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $address}
nodeRegistration: {imagePullPolicy: Never, taints: []}
timeouts: {kubeletHealthCheck: 1m, controlPlaneComponentHealthCheck: 2m}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $version
imageRepository: localhost
etcd: {local: {imageTag: 3.6.5-0}}
controllerManager: {extraArgs: [{name: flex-volume-plugin-dir, value: /run/plugins}]}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
failSwapOn: false
volumePluginDir: /run/plugins
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%}
featureGates: {KubeletInUserNamespace: true}
END
}

# Only the runtime can remove its containers' cgroups.
stop_node() {
  kill "$kubelet" || true
  ctr --namespace k8s.io tasks list --quiet | xargs -r ctr --namespace k8s.io tasks delete --force &>/dev/null || true
}

start_node() {
  make_files_private
  hostname node
  ip link set lo up
  ip link add node0 type bridge
  ip address add $address/24 dev node0
  ip link set node0 up
  ip route add default dev node0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  write_configuration
  containerd --config /run/containerd.toml >"${out:?}/containerd.log" 2>&1 &
  await containerd ctr version
  local program
  for program in kube-{apiserver,controller-manager,scheduler}; do
    import "localhost/$program:$version" "$(command -v "$program")"
  done
  import localhost/etcd:3.6.5-0 "$(command -v etcd-current)"
  import localhost/sh:test "$(command -v busybox)"
  printf '#include <unistd.h>\nint main() { pause(); }' | cc -static -x c -o /run/pause -
  import localhost/pause:3.10.1 /run/pause
  # With no init system, kubeadm leaves the kubelet's start to others.
  {
    await "the kubelet's configuration" test -s /var/lib/kubelet/config.yaml -a -s /etc/kubernetes/kubelet.conf
    exec kubelet --config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf --node-ip $address
  } >"$out/kubelet.log" 2>&1 &
  kubelet=$!
  trap stop_node EXIT
}
