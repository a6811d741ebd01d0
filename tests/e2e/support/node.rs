//! One Kubernetes node inside `in_host`: a control plane, containerd and a kubelet, as a kind node has them.
//!
//! The API server listens on its Service's address itself, so no kube-proxy is needed.

use std::process::Command;
use std::sync::Mutex;

use serde_json::json;

use super::{
    BROWNOUT, Cluster, Etcd, Folder, Pki, Run, Running, command, nameserver, repository, sh, until,
    words,
};

pub const SERVICE_IP: &str = "10.0.0.1";

/// Fields drop in order, and the runtime must go before its folder.
pub struct Node {
    runtime: Mutex<Running>,
    pub cluster: Cluster,
    _servers: Mutex<(Etcd, Running, (Running, Folder))>,
    pub folder: Folder,
}

impl Node {
    pub fn start() -> Self {
        sh(&format!(
            "ip link add node0 type bridge; ip addr add {SERVICE_IP}/32 dev node0; ip link set node0 up"
        ));
        let etcd = Etcd::start(None);
        let folder = Folder::new();
        let flags = format!(
            "--etcd-servers http://{} --bind-address 0.0.0.0 --allow-privileged --kubelet-preferred-address-types InternalIP",
            etcd.address
        );
        let cluster = Cluster::start_at(([127, 0, 0, 1], 443).into(), Pki::new(), &flags);
        let controllers = "serviceaccount,root-ca-cert-publisher,deployment,replicaset,statefulset,daemonset,job,garbagecollector,namespace,persistentvolume-binder,pvc-protection";
        let manager = format!(
            "kube-controller-manager --root-ca-file @ca.crt --controllers {controllers} --kubeconfig {0} --leader-elect=false --secure-port 0 & exec kube-scheduler --kubeconfig {0} --leader-elect=false --secure-port 0",
            cluster.kubeconfig
        );
        let servers = (
            etcd,
            words("sh -c").arg(cluster.pki.fill(&manager)).start(),
            nameserver("", SERVICE_IP),
        );
        let node = Self {
            runtime: Self::start_runtime(&folder, &cluster.kubeconfig).into(),
            cluster,
            _servers: servers.into(),
            folder,
        };
        until("containerd answers", || node.ctr("version").run().code == Some(0));
        // BusyBox has a shell, and serves as the pause container too.
        let busybox = sh("command -v busybox");
        for image in [&["localhost/sh:test", busybox.trim()][..], &[]] {
            node.ctr("images import")
                .arg(node.script("scripts/image").args(image).run().ok().trim())
                .run()
                .ok();
        }
        let pause = node.folder.write("pause.c", "#include <unistd.h>\nint main() { pause(); }");
        sh(&format!("cc -static -o {pause}.out {pause}"));
        node.import("localhost/pause:test", &format!("{pause}.out"));
        until("the node is ready", || {
            node.kubectl("wait --for=condition=Ready node/node --timeout=1s").run().code == Some(0)
        });
        node.kubectl("taint node node node.kubernetes.io/not-ready-").run();
        node
    }

    /// In a PID namespace, so that every container dies with it, and a mount namespace, which takes their mounts along.
    fn start_runtime(folder: &Folder, kubeconfig: &str) -> Running {
        let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
            "ipam": {"type": "host-local", "dataDir": "/run/ipam", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]});
        std::fs::create_dir(folder.path("cni")).unwrap();
        folder.write("cni/pods.conflist", network.to_string());
        let here = folder.path("");
        let cri = "plugins.'io.containerd.grpc.v1.cri'";
        // Without CAP_SYS_RESOURCE, lowering an OOM score fails.
        folder.write("containerd.toml", format!(
            "version = 2\nroot = '/run/images'\n[{cri}]\nsandbox_image = 'localhost/pause:test'\nrestrict_oom_score_adj = true\ndisable_apparmor = true\n\
             [{cri}.cni]\nbin_dir = '/usr/lib/cni'\nconf_dir = '{here}cni'\n[plugins.'io.containerd.internal.v1.opt']\npath = '/run/opt'"
        ));
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [SERVICE_IP], "clusterDomain": "test", "resolvConf": "", "podLogsDir": "/run/pods", "volumePluginDir": "/run/plugins",
            "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "failSwapOn": false, "makeIPTablesUtilChains": false,
            "imageGCHighThresholdPercent": 100, "evictionHard": {"nodefs.available": "0%"}, "syncFrequency": "2s",
            "featureGates": {"KubeletInUserNamespace": true},
        });
        folder.write("kubelet.json", kubelet.to_string());
        // A kubelet sets sysctls that no namespace holds, so it gets copies of those.
        let script = format!(
            "for shared in kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes vm/overcommit_memory vm/panic_on_oom; do
               copy=$(mktemp -p /run); cat /proc/sys/$shared >$copy; mount --bind $copy /proc/sys/$shared
             done
             mount -t tmpfs none /var/lib; mount -t tmpfs none /var/log; mount --make-rshared /
             containerd --config {here}containerd.toml &
             kubelet --config {here}kubelet.json --kubeconfig {kubeconfig} --hostname-override node --node-ip {SERVICE_IP} & wait"
        );
        words("unshare --pid --fork --kill-child --mount-proc sh -ec").arg(script).start()
    }

    /// Makes an image of a program.
    pub fn import(&self, image: &str, program: &str) {
        let archive = self.script("scripts/image").args([image, program]).run().ok();
        self.ctr("images import").arg(archive.trim()).run().ok();
    }

    /// Signals the first process of a container or a sidecar, in the default namespace.
    pub fn signal(&self, pod: &str, container: &str, signal: &str) {
        let paths = ["containerStatuses", "initContainerStatuses"]
            .map(|list| format!("{{.status.{list}[?(@.name=='{container}')].containerID}}"));
        let url = self.kubectl(&format!("get pod {pod} -o jsonpath={}", paths.concat())).run().ok();
        let id = url.trim_start_matches("containerd://");
        self.ctr(&format!("tasks kill --signal {signal} {id}")).run().ok();
    }

    fn ctr(&self, arguments: &str) -> Command {
        words(&format!("ctr --namespace k8s.io {arguments}"))
    }

    /// One of the repository's scripts, with the binary under test in place of a static build.
    pub fn script(&self, path: &str) -> Command {
        let mut script = command(repository().join(path));
        script.env("BROWNOUT_STATIC", BROWNOUT).env("IMAGE_FOLDER", self.folder.path("images"));
        script
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        self.cluster.kubectl(arguments)
    }

    pub fn ctl(&self, pod: &str, arguments: &str) -> Command {
        super::brownout(&format!(
            "ctl --kubeconfig {} --pod {pod} {arguments}",
            self.cluster.kubeconfig
        ))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.runtime.lock().unwrap().output();
            let errors: Vec<_> = log.lines().filter(|line| line.starts_with('E')).collect();
            println!(
                "{}\n{}",
                errors[errors.len().saturating_sub(3)..].join("\n"),
                self.kubectl("get pods -A").run().text()
            );
        }
        // Only the kubelet can remove the pods' cgroups.
        self.kubectl(
            "delete deployments,statefulsets,daemonsets,jobs,pods --all -A --grace-period 1 --timeout 30s",
        )
        .run();
    }
}
