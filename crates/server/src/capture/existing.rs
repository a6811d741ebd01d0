//! Connections that are older than the capture. Brownout sees how many bytes they carry, and can reset or silence them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::{Error, lock};
use brownout_journal::{Call, Kind, Reply};
use brownout_net::capture::{Connection, Diversion};
use brownout_profiles::{Fault, Protocol};
use brownout_proxy::interrupts;
use brownout_rules::{Flow, Hit, Offer, TargetHandle};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const LISTED: usize = 10;

type Key = (SocketAddr, SocketAddr);
/// When it was read, and the bytes of each open connection.
type Traffic = (Instant, HashMap<Key, [u64; 2]>);

pub(super) struct Existing {
    diversion: Arc<Diversion>,
    runtime: Handle,
    targets: HashMap<u16, TargetHandle>,
    traffic: watch::Sender<Traffic>,
    owners: Mutex<HashMap<Key, AbortOnDropHandle<()>>>,
    _meter: AbortOnDropHandle<()>,
}

impl Existing {
    pub fn new(diversion: Arc<Diversion>, runtime: Handle) -> Self {
        let traffic = watch::Sender::new((Instant::now(), HashMap::new()));
        let meter = AbortOnDropHandle::new(runtime.spawn(meter(traffic.clone())));
        Self {
            diversion,
            runtime,
            targets: HashMap::new(),
            traffic,
            owners: Mutex::default(),
            _meter: meter,
        }
    }

    pub fn watch(&mut self, ports: &[u16], target: &TargetHandle) {
        self.targets.extend(ports.iter().map(|port| (*port, target.clone())));
    }

    /// Finds those that it does not know yet, and follows or resets them.
    pub fn adopt(&self, reset: bool) -> Result<(), Error> {
        let failed = |error| {
            Error::environment(
                format!("cannot reach the existing connections: {error}"),
                "`brownout doctor` says what this kernel lacks",
            )
        };
        let mut owners = lock(&self.owners);
        owners.retain(|_, owner| !owner.is_finished());
        let mut found = self.diversion.undiverted().map_err(failed)?;
        found.retain(|connection| !owners.contains_key(&connection.key()));
        for (index, connection) in found.iter().enumerate() {
            let Some(target) = self.targets.get(&connection.server.port()) else { continue };
            let fate = if reset { "was reset" } else { "stays direct" };
            if index < LISTED {
                tracing::info!(
                    "{}: the older connection {} -> {} {fate}",
                    target.name(),
                    connection.client,
                    connection.server
                );
            } else if index == LISTED {
                tracing::info!("and {} more", found.len() - LISTED);
            }
            if reset {
                connection.reset().map_err(failed)?;
                continue;
            }
            let call = Call {
                uncaptured: true,
                ..target.call(
                    Kind::Connection,
                    super::address_of(connection.server),
                    connection.client,
                )
            };
            let owner = Owner {
                flow: target.open(call),
                connection: connection.clone(),
                diversion: self.diversion.clone(),
                holds: Vec::new(),
            };
            owners.insert(
                connection.key(),
                AbortOnDropHandle::new(self.runtime.spawn(owner.run(self.traffic.subscribe()))),
            );
        }
        Ok(())
    }
}

async fn meter(traffic: watch::Sender<Traffic>) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let now = Instant::now();
        if let Some(Ok(bytes)) = (traffic.receiver_count() > 0).then(Connection::traffic) {
            traffic.send_replace((now, bytes));
        }
    }
}

struct Owner {
    flow: Flow,
    connection: Connection,
    diversion: Arc<Diversion>,
    holds: Vec<Hit>,
}

impl Owner {
    async fn run(mut self, mut traffic: watch::Receiver<Traffic>) {
        let target = self.flow.target().clone();
        // The baseline is the bytes from before the rules last changed, until they have grown both ways.
        let mut last_seen = self.connection.bytes_when_found();
        let mut changes = target.changes();
        let mut since = Instant::now();
        let mut baseline = Some(last_seen);
        let ending = loop {
            let reaches = |offer: Offer<'_>| {
                matches!(offer.fault, Fault::Refuse(_) | Fault::Blackhole(_))
                    && interrupts(offer, target.protocol())
            };
            match self.flow.decide(reaches).pop() {
                Some(hit) if hit.fault().holds_traffic() => {
                    self.holds.push(hit);
                    self.follow_holds();
                }
                Some(hit) => break self.reset(&hit),
                None => {}
            }
            tokio::select! {
                // Bytes that come after a change must not get into its baseline.
                biased;
                () = changes.next() => (since, baseline) = (Instant::now(), Some(last_seen)),
                Some((hit, deliver)) = async { let hit = self.holds.last()?.clone(); let deliver = hit.hold().await; Some((hit, deliver)) } => {
                    self.holds.pop();
                    self.follow_holds();
                    if !deliver {
                        break self.reset(&hit);
                    }
                }
                Ok(()) = traffic.changed() => {
                    let (read_at, bytes) = { let (read_at, all) = &*traffic.borrow(); (*read_at, all.get(&self.connection.key()).copied()) };
                    if read_at < since {
                        continue;
                    }
                    let Some(bytes) = bytes else { break Reply::OK };
                    if baseline.take_if(|before| self.holds.is_empty() && bytes[0] > before[0] && bytes[1] > before[1]).is_some() {
                        self.note_work();
                    }
                    last_seen = bytes;
                }
            }
        };
        self.flow.end(ending);
        self.holds.clear();
        self.follow_holds();
    }

    fn follow_holds(&self) {
        if let Err(error) = self.diversion.set_silent(&self.connection, !self.holds.is_empty()) {
            self.flow
                .target()
                .gap(format!("`blackhole` could not reach an older connection: {error}"));
        }
    }

    fn reset(&self, hit: &Hit) -> Reply {
        if let Err(error) = self.connection.reset() {
            self.flow.target().gap(format!("an older connection could not be reset: {error}"));
        }
        hit.reply().with_detail("connection reset")
    }

    fn note_work(&self) {
        self.flow.opened(Reply::OK);
        if self.flow.target().protocol() != Protocol::Tcp {
            self.flow.target().gap("a connection that is older than the capture carried requests unseen; use --reset-existing");
        }
    }
}
