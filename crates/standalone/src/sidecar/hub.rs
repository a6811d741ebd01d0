//! The server that a workload's replicas share. It dials its own targets for each, from that replica's address.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_conductor::LocalRun;
use brownout_journal::{Event, replica_address};
use brownout_net::{Network, relay_both_ways, reset_on_close};
use brownout_profiles::Protocol;
use brownout_remote::link::{
    self, HUB_PORT, ORDER_PORT, Order, POD_IP_VARIABLE, Pass, Request, Standing, Welcome,
};
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::watch;
use tokio::time::timeout;

use super::listening::{MAX_DATAGRAM_BYTES, bind, serve};

/// For a request to arrive, and for a nameserver to answer.
const PATIENCE: Duration = Duration::from_secs(10);

struct Hub {
    run: LocalRun,
    secret: String,
    replicas: u8,
    welcome: Welcome,
    joined: watch::Sender<BTreeSet<u8>>,
}

/// Gives what serves the replicas, once it listens.
pub(super) async fn listen(
    run: LocalRun,
    secret: String,
    replicas: u8,
    authorities: String,
) -> Result<impl Future<Output = Infallible>, Error> {
    let targets = run.server.targets();
    let addresses = |only: Option<Protocol>| {
        let meant = targets.iter().filter(|it| only.is_none_or(|only| it.protocol == only));
        meant.flat_map(|it| &it.endpoints).map(|it| it.listen).collect()
    };
    let welcome = Welcome {
        authorities,
        listeners: addresses(None),
        nameservers: addresses(Some(Protocol::Dns)),
    };
    let own = std::env::var(POD_IP_VARIABLE).unwrap_or_default();
    let own: IpAddr = own.parse().map_err(Error::internal)?;
    let requests = bind((own, HUB_PORT).into()).await?;
    let orders = bind((Ipv4Addr::LOCALHOST, ORDER_PORT).into()).await?;
    let hub = Arc::new(Hub { run, secret, replicas, welcome, joined: Default::default() });
    Ok(async move {
        tokio::select! {
            never = serve(requests, |stream| hub.clone().answer(stream)) => never,
            never = serve(orders, |stream| hub.clone().obey(stream)) => never,
        }
    })
}

impl Hub {
    async fn answer(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        let (Pass { secret, replica }, request) =
            timeout(PATIENCE, link::receive(&mut stream)).await??;
        let (given, wanted) = (secret.as_bytes(), self.secret.as_bytes());
        aws_lc_rs::constant_time::verify_slices_are_equal(given, wanted)
            .map_err(io::Error::other)?;
        let source = replica_address(replica);
        match request {
            Request::Join => {
                self.joined.send_modify(|joined| _ = joined.insert(replica));
                let mut joined = self.joined.subscribe();
                _ = joined.wait_for(|joined| joined.len() >= self.replicas.into()).await.is_ok();
                link::send(&mut stream, &self.welcome).await
            }
            Request::Dial(listener) if self.welcome.listeners.contains(&listener) => {
                // The engine does not see a dial that is refused.
                self.run.server.engine().start_primed(self.run.id);
                match Network::default().as_guest(source).dial(listener).await {
                    Ok(target) => relay_both_ways(stream, target).await,
                    Err(_) => reset_on_close(&stream),
                }
                Ok(())
            }
            Request::Query(server, query) if self.welcome.nameservers.contains(&server) => {
                self.run.server.engine().start_primed(self.run.id);
                let answer = timeout(PATIENCE, ask(source, server, &query)).await??;
                link::send(&mut stream, &answer).await
            }
            _ => Ok(()),
        }
    }

    async fn obey(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        let engine = self.run.server.engine();
        match link::receive(&mut stream).await? {
            Order::Look => {}
            Order::Record { replica, change } => {
                engine.record(Event::Replica { run: self.run.id, replica, change })
            }
            Order::NoteLostLog { replica } => {
                let reason = format!("the log of replica {replica} was gone before it was read");
                engine.record(Event::Gap { target: None, reason })
            }
        }
        let standing =
            self.run.is_calm().map(|is_calm| Standing { leader: engine.leader(), is_calm });
        link::send(&mut stream, &standing.map_err(|error| error.to_string())).await
    }
}

async fn ask(source: Ipv4Addr, server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let socket = UdpSocket::bind((source, 0)).await?;
    socket.connect(server).await?;
    socket.send(query).await?;
    let mut answer = Vec::with_capacity(MAX_DATAGRAM_BYTES);
    socket.recv_buf(&mut answer).await?;
    Ok(answer)
}
