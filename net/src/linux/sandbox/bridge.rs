//! Carries the TCP that is none of Brownout's business across the private network's edge.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::{AbortHandle, JoinSet};

use super::routes;
use crate::linux::{anywhere, original_destination, socket_table};
use crate::{Listener, Network, Relay, close_write, lock, reset_on_close};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// What a program inside can dial.
#[derive(Clone, Copy)]
pub enum Reach {
    /// All that the host can, its loopback ports included.
    Host,
    /// Other hosts, but for those that the function names.
    Pod(fn(IpAddr) -> bool),
}

/// Dropping it closes its listeners.
pub struct Bridge {
    inside: Network,
    reach: Reach,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tasks: JoinSet<()>,
    published: HashSet<u16>,
    /// The host's listeners that loopback reaches, each with its stand-in inside.
    mirrors: HashMap<SocketAddr, AbortHandle>,
}

impl Bridge {
    pub fn start(inside: &Network, reach: Reach) -> io::Result<Arc<Self>> {
        routes::bring_up(inside)?;
        let exit = Listener::bind(inside, anywhere())?;
        let port = exit.address().port();
        routes::redirect_to(inside, port)?;
        let bridge = Arc::new(Self { inside: inside.clone(), reach, state: Mutex::default() });
        let onward = move |client: &TcpStream| {
            original_destination(client)
                .ok()
                .filter(|dialed| dialed.port() != port || !dialed.ip().is_loopback())
                .filter(|dialed| !matches!(reach, Reach::Pod(is_barred) if is_barred(dialed.ip().to_canonical())))
        };
        let weak = Arc::downgrade(&bridge);
        let mut state = lock(&bridge.state);
        state.tasks.spawn(forward(exit, Network::default(), onward));
        state.tasks.spawn(async move {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                weak.upgrade().inspect(|bridge| bridge.mirror_host());
            }
        });
        drop(state);
        Ok(bridge)
    }

    /// Lets the host reach a port inside.
    pub fn publish(&self, outside: SocketAddr, port: u16) -> io::Result<()> {
        let listener = Listener::bind(&Network::default(), outside)?;
        let mut state = lock(&self.state);
        state.published.extend([outside.port(), port]);
        state.tasks.spawn(forward(listener, self.inside.clone(), move |_| {
            Some((Ipv4Addr::LOCALHOST, port).into())
        }));
        Ok(())
    }

    /// Opens inside the loopback ports that are open on the host, so that every other one still refuses.
    pub fn mirror_host(&self) {
        if matches!(self.reach, Reach::Pod(_)) {
            return;
        }
        let Ok(listeners) = socket_table::list(socket_table::LISTENING) else { return };
        let reached_at = |local: SocketAddr| match local.ip() {
            ip if ip.is_loopback() => vec![local],
            ip if ip.is_unspecified() => LOOPBACKS[..1 + usize::from(ip.is_ipv6())]
                .iter()
                .map(|ip| (*ip, local.port()).into())
                .collect(),
            _ => Vec::new(),
        };
        let State { tasks, published, mirrors } = &mut *lock(&self.state);
        let wanted: HashSet<_> = listeners
            .iter()
            .flat_map(|socket| reached_at(socket.local))
            .filter(|address| !published.contains(&address.port()))
            .collect();
        mirrors
            .extract_if(|address, _| !wanted.contains(address))
            .for_each(|(_, task)| task.abort());
        while tasks.try_join_next().is_some() {}
        for address in wanted {
            // A port that is taken inside is the subject's, or a target's.
            if !mirrors.contains_key(&address)
                && let Ok(listener) = Listener::bind(&self.inside, address)
            {
                mirrors.insert(
                    address,
                    tasks.spawn(forward(listener, Network::default(), move |_| Some(address))),
                );
            }
        }
    }
}

/// Connections outlive their listener, as they do a real one.
async fn forward(
    listener: Arc<Listener>,
    network: Network,
    onward: impl Fn(&TcpStream) -> Option<SocketAddr>,
) {
    let mut acceptor = listener.acceptor();
    loop {
        let Ok((client, _)) = acceptor.accept().await else {
            tokio::time::sleep(LOOK_EVERY).await;
            continue;
        };
        let address = onward(&client);
        let network = network.clone();
        tokio::spawn(async move {
            let Some(Ok(server)) = (async { Some(network.dial(address?).await) }).await else {
                return reset_on_close(&client);
            };
            if tokio::try_join!(pump(&client, &server), pump(&server, &client)).is_err() {
                [client, server].iter().for_each(reset_on_close);
            }
        });
    }
}

async fn pump(source: &TcpStream, sink: &TcpStream) -> Result<(), ()> {
    let mut relay = Relay::default();
    loop {
        source.readable().await.map_err(drop)?;
        if relay.forward(source, sink).await.map_err(drop)? == Some(0) {
            close_write(sink);
            return Ok(());
        }
    }
}
