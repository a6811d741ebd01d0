//! Takes readings of the subject's processes, for `noLeaks` and the report's plots.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::time::Duration;

use brownout_conductor::LocalRun;
use brownout_journal::{Event, Vitals};
use brownout_net::Network;
use brownout_net::process::{Ports, children, is_go_program, size, socket_inodes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::copies::Copies;

const USUAL_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_FOR_LEAKS: Duration = Duration::from_millis(250);
/// The pause grows to this share of the run so far, so that a day takes a few thousand readings.
const SHARE: u32 = 400;
const MAX_PROCESSES: usize = 1000;
const METRICS_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_METRICS_BYTES: u64 = 8 << 20;

/// Only with `looks_for_leaks` is anything sent to the subject.
pub(crate) async fn record(run: &LocalRun, replicas: &Copies, looks_for_leaks: bool) -> Infallible {
    let engine = run.server.engine();
    let (began, least) =
        (engine.now(), if looks_for_leaks { PAUSE_FOR_LEAKS } else { USUAL_PAUSE });
    let mut metrics = Metrics::default();
    loop {
        let _hold = engine.sleep(least.max((engine.now() - began) / SHARE)).await;
        let mut vitals = of_trees(replicas.pids().collect());
        if let Some(pid) = replicas.pids().next().filter(|_| looks_for_leaks) {
            vitals.goroutines = metrics.goroutines(pid, replicas.first_network()).await;
        }
        if vitals.threads > 0 {
            engine.record(Event::Vitals { run: run.id, vitals });
        }
    }
}

fn of_trees(mut pids: Vec<u32>) -> Vitals {
    let mut vitals = Vitals::default();
    for _ in 0..MAX_PROCESSES {
        let Some(pid) = pids.pop() else { break };
        let Some(size) = size(pid) else { continue };
        vitals.threads += size.threads;
        vitals.memory_bytes += size.memory_bytes;
        vitals.is_jvm |= size.is_jvm;
        vitals.sockets += socket_inodes(pid).len() as u64;
        pids.extend(children(pid));
    }
    vitals
}

/// A Go subject's Prometheus metrics, if it serves them with no TLS. Each other port is asked once.
#[derive(Default)]
struct Metrics {
    port: Option<u16>,
    asked: BTreeSet<u16>,
}

impl Metrics {
    async fn goroutines(&mut self, pid: u32, network: &Network) -> Option<u64> {
        if let Some(port) = self.port {
            return goroutines_at(port, network).await;
        }
        let is_go = is_go_program(format!("/proc/{pid}/exe").as_ref());
        let mut ports = is_go.then(|| Ports::of(pid, &socket_inodes(pid)).listening)?.into_iter();
        let port = ports.find(|port| self.asked.insert(*port))?;
        goroutines_at(port, network).await.inspect(|_| self.port = Some(port))
    }
}

async fn goroutines_at(port: u16, network: &Network) -> Option<u64> {
    let page = async {
        let (mut socket, mut page) =
            (network.dial((Ipv4Addr::LOCALHOST, port).into()).await?, String::new());
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
        socket.take(MAX_METRICS_BYTES).read_to_string(&mut page).await.map(|_| page)
    };
    let page = tokio::time::timeout(METRICS_TIMEOUT, page).await.ok()?.ok()?;
    page.lines().find_map(|line| line.strip_prefix("go_goroutines ")?.parse().ok())
}
