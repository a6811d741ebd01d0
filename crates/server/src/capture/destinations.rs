//! Serves one captured target. Each address that its clients dial gets a route of its own when first seen.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use brownout_dns::serve_datagrams;
use brownout_net::capture::{Diversion, Inlet, Sender, UdpInlet};
use brownout_net::{Inbox, Listener, Transport, UdpClients, Upstream};
use brownout_profiles::Protocol;
use brownout_proxy::{HttpPlane, HttpRoute, NodePlane, Plane, Route, TcpPlane, serve_connections};
use brownout_rules::TargetHandle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::filter::Dials;
use super::plan::{CapturePlan, CapturedTarget};
use super::{address_of, record_reach};
use crate::targets::DnsPlane;

/// Past this many, the one that has been unused for longest is forgotten. Its connections go on.
const MAX_DESTINATIONS: usize = 256;
const QUEUED_DATAGRAMS: usize = 1024;
const PROBE_EVERY: Duration = Duration::from_millis(50);

pub(super) fn serve(
    target: &CapturedTarget,
    handle: TargetHandle,
    inlet: Inlet,
    dials: &Arc<Dials>,
    closed: &[SocketAddr],
) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    let diversion = dials.diversion.clone();
    for server in closed.iter().filter(|server| target.ports.contains(&server.port())) {
        tasks.spawn(await_opening(handle.clone(), dials.clone(), *server));
    }
    tasks.spawn(report_overflows(handle.clone(), dials.clone()));
    if let Some(udp) = inlet.udp {
        tasks.spawn(sort_datagrams(handle.clone(), udp, diversion.clone()));
    }
    match (target.authority.clone(), target.protocol) {
        (Some(authority), _) => {
            tasks.spawn(sort_connections(handle, inlet.tcp, diversion, move |server| {
                Some(NodePlane::new(authority.clone(), server))
            }))
        }
        (None, Protocol::Tcp) => {
            tasks.spawn(sort_connections(handle, inlet.tcp, diversion, |_| Some(TcpPlane)))
        }
        (None, Protocol::Dns) => {
            tasks.spawn(sort_connections(handle, inlet.tcp, diversion, |_| {
                Some(DnsPlane::default())
            }))
        }
        (None, _) => tasks.spawn(sort_connections(handle, inlet.tcp, diversion, |server| {
            HttpRoute::transparent(server).map(HttpPlane::new)
        })),
    };
    tasks
}

struct Destinations<T>(HashMap<SocketAddr, (T, Instant, AbortOnDropHandle<()>)>);

impl<T> Destinations<T> {
    fn get<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        server: SocketAddr,
        start: impl FnOnce() -> Option<(T, F)>,
    ) -> Option<&T> {
        if !self.0.contains_key(&server) {
            let oldest =
                self.0.iter().min_by_key(|(_, (_, used, _))| *used).map(|(oldest, _)| *oldest);
            oldest
                .filter(|_| self.0.len() >= MAX_DESTINATIONS)
                .and_then(|oldest| self.0.remove(&oldest));
            let (value, task) = start()?;
            self.0.insert(
                server,
                (value, Instant::now(), AbortOnDropHandle::new(tokio::spawn(task))),
            );
        }
        let (value, used, _) = self.0.get_mut(&server)?;
        *used = Instant::now();
        Some(value)
    }
}

/// Has the rules refuse for a server that is down. It lifts that when dropped, since nobody probes any more.
struct Refusal {
    diversion: Arc<Diversion>,
    transport: Transport,
    server: SocketAddr,
    is_set: std::sync::atomic::AtomicBool,
}

impl Refusal {
    fn new(diversion: &Arc<Diversion>, transport: Transport, server: SocketAddr) -> Self {
        Self { diversion: diversion.clone(), transport, server, is_set: false.into() }
    }

    fn set(&self, down: bool) -> io::Result<()> {
        match self.is_set.swap(down, std::sync::atomic::Ordering::SeqCst) {
            was_down if was_down == down => Ok(()),
            _ => self.diversion.set_down(self.transport, self.server, down),
        }
    }
}

impl Drop for Refusal {
    fn drop(&mut self) {
        let _ = self.set(false);
    }
}

async fn sort_connections<P: Plane>(
    handle: TargetHandle,
    listener: Arc<Listener>,
    diversion: Arc<Diversion>,
    plane: impl Fn(SocketAddr) -> Option<P>,
) {
    let mut known = Destinations(HashMap::new());
    let start = |server| {
        let refusal = Refusal::new(&diversion, Transport::Tcp, server);
        let route = Arc::new(Route::new(
            handle.clone(),
            move |down| refusal.set(down),
            address_of(server),
            Upstream::Fixed(server),
        ));
        Some((
            (route.clone(), Arc::new(plane(server)?)),
            async move { route.mirror_refusals().await },
        ))
    };
    serve_connections(handle.clone(), listener, |client| {
        Inlet::destination(client).and_then(|server| known.get(server, || start(server)).cloned())
    })
    .await;
}

/// The clients of one nameserver.
struct Queries {
    inlet: Arc<UdpInlet>,
    queue: tokio::sync::Mutex<mpsc::Receiver<(Vec<u8>, Sender)>>,
    refusal: Refusal,
}

impl UdpClients for Queries {
    type Client = Sender;

    async fn receive(&self, inbox: &mut Inbox<Sender>) {
        let mut queue = self.queue.lock().await;
        let Some(first) = queue.recv().await else { return std::future::pending().await };
        inbox.fill(std::iter::once(first).chain(std::iter::from_fn(|| queue.try_recv().ok())));
    }

    async fn send(&self, replies: &[(&[u8], Sender)]) {
        for (reply, client) in replies {
            self.inlet.send(reply, *client).await;
        }
    }

    fn set_upstream_down(&self, down: bool) -> io::Result<()> {
        self.refusal.set(down)
    }
}

async fn sort_datagrams(handle: TargetHandle, inlet: Arc<UdpInlet>, diversion: Arc<Diversion>) {
    let mut known = Destinations(HashMap::new());
    let mut buffer = vec![0; 65_535];
    loop {
        let (length, sender, server) = inlet.receive(&mut buffer).await;
        let start = || {
            let (sender, queue) = mpsc::channel(QUEUED_DATAGRAMS);
            let clients = Queries {
                inlet: inlet.clone(),
                queue: queue.into(),
                refusal: Refusal::new(&diversion, Transport::Udp, server),
            };
            Some((
                sender,
                serve_datagrams(
                    handle.clone(),
                    Arc::new(clients),
                    address_of(server),
                    Upstream::Fixed(server),
                    Default::default(),
                ),
            ))
        };
        if known
            .get(server, start)
            .is_some_and(|queue| queue.try_send((buffer[..length].to_vec(), sender)).is_err())
        {
            handle.gap(format!("more than {QUEUED_DATAGRAMS} queries waited for {server}, and Brownout dropped some"));
        }
    }
}

/// A client that dials `localhost` tries one family after the other, and must be refused from its first try.
pub(super) async fn closed_loopback_ports(plan: &CapturePlan) -> Vec<SocketAddr> {
    let mut closed = Vec::new();
    for port in plan.targets.iter().flat_map(|target| &target.ports) {
        for ip in [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)] {
            let server = SocketAddr::new(ip, *port);
            closed.extend(is_closed(server).await.then_some(server));
        }
    }
    closed
}

async fn is_closed(server: SocketAddr) -> bool {
    let dialed =
        tokio::time::timeout(Duration::from_secs(1), Upstream::Fixed(server).connect()).await;
    matches!(dialed, Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused)
}

/// A closed port is an outage only once someone wants it.
async fn await_opening(handle: TargetHandle, dials: Arc<Dials>, server: SocketAddr) {
    let mut was_wanted = false;
    while is_closed(server).await {
        if !was_wanted && dials.read(|unread| unread.missed.contains(&server)) {
            was_wanted = true;
            record_reach(&handle, server, false);
        }
        sleep(PROBE_EVERY).await;
    }
    if let Err(error) = dials.diversion.set_down(Transport::Tcp, server, false) {
        handle.gap(format!("the rules could not follow {server}: {error}"));
    }
    if was_wanted {
        record_reach(&handle, server, true);
    }
}

async fn report_overflows(handle: TargetHandle, dials: Arc<Dials>) {
    let mut reported = 0;
    loop {
        sleep(PROBE_EVERY).await;
        let overflows = dials.read(|unread| unread.overflows);
        if std::mem::replace(&mut reported, overflows) != overflows {
            handle.gap("dials came faster than Brownout could count them");
        }
    }
}
