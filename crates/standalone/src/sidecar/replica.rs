//! The sidecar of one of several replicas. It leads its subject's traffic to the hub, and passes signals on.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_inject::sidecar::ACCOUNT_COPY;
use brownout_net::{Network, relay_both_ways, reset_on_close};
use brownout_remote::link::{self, HUB_PORT, ORDER_PORT, Pass, Request, Signal, Welcome};
use rustix::io::Errno;
use rustix::process::{self, Pid};
use tokio::net::{TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::listening::{MAX_DATAGRAM_BYTES, bind, serve};

const DIAL_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Uplink {
    pub hub: IpAddr,
    pub pass: Pass,
}

impl Uplink {
    async fn open(&self, request: Request) -> io::Result<TcpStream> {
        let (network, hub) = (Network::default(), (self.hub, HUB_PORT).into());
        let mut stream = timeout(DIAL_TIME, network.dial(hub)).await??;
        link::send(&mut stream, &(&self.pass, request)).await?;
        Ok(stream)
    }

    pub async fn join(&self) -> Result<Welcome, Error> {
        let joined = async { link::receive(&mut self.open(Request::Join).await?).await };
        joined.await.map_err(|error| {
            Error::environment(
                format!("cannot reach the hub at {}, port {HUB_PORT}: {error}", self.hub),
                "a NetworkPolicy must let the replicas dial it",
            )
        })
    }

    /// Listens where the hub does, for as long as the tasks are kept.
    pub async fn lead(&self, welcome: &Welcome) -> Result<JoinSet<Infallible>, Error> {
        let mut tasks = JoinSet::new();
        for &address in &welcome.listeners {
            let uplink = self.clone();
            let relay = move |client| uplink.clone().relay(client, address);
            tasks.spawn(serve(bind(address).await?, relay));
        }
        for &address in &welcome.nameservers {
            let socket = UdpSocket::bind(address).await;
            let socket = socket.map_err(|it| Error::cannot_listen("the sidecar", address, &it))?;
            tasks.spawn(self.clone().relay_queries(socket.into(), address));
        }
        tasks.spawn(serve(bind((Ipv4Addr::LOCALHOST, ORDER_PORT).into()).await?, obey));
        Ok(tasks)
    }

    async fn relay(self, client: TcpStream, listener: SocketAddr) -> io::Result<()> {
        let hub =
            self.open(Request::Dial(listener)).await.inspect_err(|_| reset_on_close(&client))?;
        relay_both_ways(client, hub).await;
        Ok(())
    }

    async fn relay_queries(self, socket: Arc<UdpSocket>, server: SocketAddr) -> Infallible {
        let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
        loop {
            let Ok((length, client)) = socket.recv_from(&mut buffer).await else { continue };
            let request = Request::Query(server, buffer[..length].to_vec());
            let (uplink, socket) = (self.clone(), socket.clone());
            tokio::spawn(async move {
                let answer: Vec<u8> = link::receive(&mut uplink.open(request).await?).await?;
                socket.send_to(&answer, client).await
            });
        }
    }
}

async fn obey(mut stream: TcpStream) -> io::Result<()> {
    let signal = link::receive(&mut stream).await?;
    let result = send_to_subject(signal)
        .map_err(|it| format!("the sidecar cannot signal the subject: {it}"));
    link::send(&mut stream, &result).await
}

fn send_to_subject(signal: Signal) -> io::Result<()> {
    let mut processes = subject_processes()?;
    // The kubelet too asks only the first process to end.
    if signal == Signal::Terminate {
        processes.truncate(1);
    }
    let signal = match signal {
        Signal::Freeze => process::Signal::STOP,
        Signal::Thaw => process::Signal::CONT,
        Signal::Terminate => process::Signal::TERM,
        Signal::Kill => process::Signal::KILL,
    };
    let mut failures =
        processes.into_iter().filter_map(|it| process::kill_process(it, signal).err());
    failures.find(|error| *error != Errno::SRCH).map_or(Ok(()), |error| Err(error.into()))
}

/// The oldest first. Of the pod's containers, only the subject mounts the copy of the account.
fn subject_processes() -> io::Result<Vec<Pid>> {
    let has_copy = |pid: &i32| {
        let mounts = std::fs::read_to_string(format!("/proc/{pid}/mountinfo")).unwrap_or_default();
        let mut roots = mounts.lines().filter_map(|line| line.split(' ').nth(3)?.strip_prefix('/'));
        roots.any(|root| root == ACCOUNT_COPY)
    };
    let entries = std::fs::read_dir("/proc")?.flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut pids = Vec::from_iter(pids.filter(has_copy));
    pids.sort_unstable();
    Ok(pids.into_iter().filter_map(Pid::from_raw).collect())
}
