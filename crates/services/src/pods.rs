//! `pods`: leads the addresses, names and Services of simulated pods to a service, and starts a server for each pod.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::{Arc, Mutex};

use brownout_base::{Blame, Error, lock};
use brownout_cluster::workload::{port_behind, selects};
use brownout_cluster::{Change, Client, Collection, Fields, pod_ip};
use brownout_net::{Choice, Upstream};
use brownout_project::services::{Pods, Service};
use futures_util::StreamExt;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::directory::Names;
use crate::instance::{Instance, Surroundings};

const MAX_SERVERS: usize = 64;

/// By namespace and name.
type Objects = BTreeMap<(String, String), Value>;

/// What the subject can dial of some pods.
#[derive(Default)]
pub(crate) struct Routes {
    pub names: Names,
    /// With the uid of the pod that each leads to.
    pub addresses: BTreeMap<SocketAddrV4, String>,
}

/// A server for each pod.
#[derive(Default)]
pub(crate) struct PodServers(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// By uid.
    servers: BTreeMap<String, PodServer>,
    addresses: BTreeMap<SocketAddrV4, String>,
}

struct PodServer {
    pod: String,
    /// It is there once it listens.
    instance: watch::Receiver<Option<Arc<Instance>>>,
    _life: AbortOnDropHandle<()>,
}

/// Calls `on_change` with the selected pods and the ways to them, for ever.
pub(crate) async fn follow(client: Client, pods: Pods, on_change: impl Fn(&[&Value], Routes)) {
    let watch = |plural| client.watch(&Collection::new("v1", plural, ""));
    let mut changes = futures_util::stream::select(watch("pods"), watch("services"));
    let (mut selected, mut services) = (Objects::new(), Objects::new());
    while let Some(change) = changes.next().await {
        let (Change::Present(object) | Change::Deleted(object)) = &change;
        let is_pod = object.kind() == "Pod";
        let counts = matches!(change, Change::Present(_))
            && (!is_pod || pods.selector.selects(&object["metadata"]["labels"]));
        let all = if is_pod { &mut selected } else { &mut services };
        let key = (object.namespace().into(), object.name().into());
        let earlier = if counts { all.insert(key, object.clone()) } else { all.remove(&key) };
        if counts || earlier.is_some() {
            let selected = Vec::from_iter(selected.values());
            on_change(&selected, Routes::to(&selected, services.values(), pods.port));
        }
    }
}

impl Routes {
    /// A pod has them from its creation, so that they are there before it is Ready.
    fn to<'a>(pods: &[&Value], services: impl Iterator<Item = &'a Value>, port: u16) -> Self {
        let mut routes = Self::default();
        for pod in pods {
            let (ip, namespace) = (pod_ip(pod), pod.namespace());
            routes.addresses.insert(SocketAddrV4::new(ip, port), pod.uid().into());
            routes.name(&dashed(ip), namespace, "pod", ip);
        }
        for service in services {
            let (name, namespace) = (service.name(), service.namespace());
            let cluster_ip = service.text("/spec/clusterIP").parse::<Ipv4Addr>().ok();
            for pod in pods.iter().filter(|pod| selects(service, pod)) {
                let ip = pod_ip(pod);
                routes.name(name, namespace, "svc", cluster_ip.unwrap_or(ip));
                let hostname = Some(pod.text("/spec/hostname"))
                    .filter(|_| pod.text("/spec/subdomain") == name);
                let hostname =
                    hostname.filter(|it| !it.is_empty()).map_or_else(|| dashed(ip), String::from);
                routes.name(&format!("{hostname}.{name}"), namespace, "svc", ip);
                let numbers =
                    service.items("/spec/ports").iter().filter_map(|it| it["port"].as_u64());
                for number in
                    numbers.filter(|number| port_behind(service, *number, pod) == Some(port))
                {
                    // Always the first pod, so that runs are alike.
                    let address = cluster_ip.map(|ip| SocketAddrV4::new(ip, number as u16));
                    address
                        .map(|it| routes.addresses.entry(it).or_insert_with(|| pod.uid().into()));
                }
            }
        }
        routes
    }

    /// With each form that a pod's search list would complete.
    fn name(&mut self, stem: &str, namespace: &str, zone: &str, ip: Ipv4Addr) {
        let long = [
            format!("{stem}.{namespace}.{zone}"),
            format!("{stem}.{namespace}.{zone}.cluster.local"),
        ];
        let short =
            [stem.to_owned(), format!("{stem}.{namespace}")].into_iter().filter(|_| zone == "svc");
        for name in long.into_iter().chain(short) {
            let addresses = self.names.entry(name).or_default();
            addresses.extend((!addresses.contains(&IpAddr::V4(ip))).then_some(IpAddr::V4(ip)));
        }
    }
}

fn dashed(ip: Ipv4Addr) -> String {
    ip.to_string().replace('.', "-")
}

impl PodServers {
    /// Starts the servers of new pods, and kills those of pods that have gone.
    pub fn update(
        &self,
        pods: &[&Value],
        routes: &Routes,
        service: &Arc<Service>,
        surroundings: &Surroundings,
    ) {
        if pods.len() > MAX_SERVERS {
            let cause = format!(
                "the service `{}` has more than the limit of {MAX_SERVERS} pods",
                service.name
            );
            return surroundings
                .fail(Error::new(Blame::Limit, cause).with_help("give the work fewer replicas"));
        }
        let table = &mut *lock(&self.0);
        table.addresses.clone_from(&routes.addresses);
        table.servers.retain(|uid, _| pods.iter().any(|pod| pod.uid() == uid));
        for pod in pods {
            table.servers.entry(pod.uid().into()).or_insert_with(|| {
                let (started, instance) = watch::channel(None);
                let (own, service, surroundings) =
                    ((*pod).clone(), service.clone(), surroundings.clone());
                let life = tokio::spawn(async move {
                    match Instance::start(&service, Some(&own), &surroundings).await {
                        Ok(instance) => _ = started.send(Some(Arc::new(instance))),
                        Err(error) => surroundings.fail(error),
                    }
                });
                PodServer { pod: pod.name().into(), instance, _life: AbortOnDropHandle::new(life) }
            });
        }
    }

    /// A dial that names no pod gets any.
    pub fn upstream(self: &Arc<Self>) -> Upstream {
        let servers = self.clone();
        Upstream::Chosen(Arc::new(move |dialed| -> Choice {
            let table = lock(&servers.0);
            let uid = if let Some(SocketAddr::V4(dialed)) = dialed {
                table.addresses.get(&dialed)
            } else {
                None
            };
            let server = uid.map_or(table.servers.values().min_by_key(|it| &it.pod), |uid| {
                table.servers.get(uid)
            });
            let instance = server.map(|server| server.instance.clone());
            Box::pin(async move { Some(listening(instance?).await?.upstream.clone()) })
        }))
    }

    /// Each with the name of its pod, once all listen.
    pub async fn instances(&self) -> Vec<(String, Arc<Instance>)> {
        let all = Vec::from_iter(
            lock(&self.0).servers.values().map(|it| (it.pod.clone(), it.instance.clone())),
        );
        let mut instances = Vec::new();
        for (pod, instance) in all {
            instances.extend(listening(instance).await.map(|instance| (pod, instance)));
        }
        instances
    }

    pub fn clear(&self) {
        *lock(&self.0) = Table::default();
    }
}

async fn listening(mut instance: watch::Receiver<Option<Arc<Instance>>>) -> Option<Arc<Instance>> {
    instance.wait_for(Option::is_some).await.ok()?.clone()
}

#[test]
fn a_stateful_sets_pod_is_reached_by_its_name_and_through_its_services() {
    use serde_json::json;
    let metadata =
        |name| json!({"name": name, "namespace": "db", "uid": name, "labels": {"app": "zk"}});
    let containers = json!([{"ports": [{"name": "client", "containerPort": 2181}]}]);
    let pod = json!({"metadata": metadata("zk-0"), "spec": {"hostname": "zk-0", "subdomain": "peers", "containers": containers}});
    let service = |name, ip| {
        let ports = json!([{"port": 80, "targetPort": "client"}, {"port": 9090}]);
        json!({"metadata": metadata(name), "spec": {"clusterIP": ip, "selector": {"app": "zk"}, "ports": ports}})
    };
    let routes =
        Routes::to(&[&pod], [service("peers", "None"), service("client", "10.0.0.7")].iter(), 2181);
    assert_eq!(routes.names["zk-0.peers.db.svc.cluster.local"], [pod_ip(&pod)]);
    assert_eq!(routes.names["peers.db"], [pod_ip(&pod)]);
    assert_eq!(routes.names["client.db.svc"], [Ipv4Addr::new(10, 0, 0, 7)]);
    let addresses = Vec::from_iter(routes.addresses.keys().map(ToString::to_string));
    assert_eq!(addresses, ["10.0.0.7:80".into(), format!("{}:2181", pod_ip(&pod))]);
}
