//! Dials the real server.

use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use socket2::Type;
use tokio::net::{TcpStream, UdpSocket, UnixStream};

use crate::Network;

const DIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// A name is looked up afresh for each dial, so the server may move.
#[derive(Clone)]
pub enum Upstream {
    Fixed(SocketAddr),
    Named(String, u16),
    /// A unix socket.
    Socket(PathBuf),
    /// One of several servers, by the address that the client has dialed.
    Chosen(Arc<Chooser>),
}

/// It may wait for a server that is starting.
pub type Chooser = dyn Fn(Option<SocketAddr>) -> Choice + Send + Sync;
pub type Choice = Pin<Box<dyn Future<Output = Option<Upstream>> + Send>>;

impl Upstream {
    /// Fails if `zone` is neither an interface's name nor a number.
    pub fn new(host: &str, zone: Option<&str>, port: u16) -> io::Result<Self> {
        Ok(match (host.parse(), zone) {
            (Ok(IpAddr::V6(ip)), Some(zone)) => {
                Self::Fixed(SocketAddrV6::new(ip, port, 0, interface_index(zone)?).into())
            }
            (Ok(ip), _) => Self::Fixed(SocketAddr::new(ip, port)),
            (Err(_), _) => Self::Named(host.to_owned(), port),
        })
    }

    async fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(match self {
            Self::Fixed(address) => vec![*address],
            Self::Named(host, port) => {
                Box::pin(tokio::net::lookup_host((host.as_str(), *port))).await?.collect()
            }
            Self::Socket(_) | Self::Chosen(_) => Vec::new(),
        })
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        self.connect_for(None).await
    }

    pub async fn connect_for(&self, client: Option<&TcpStream>) -> io::Result<TcpStream> {
        let Self::Chosen(choose) = self else { return self.connect_directly().await };
        let chosen = choose(client.and_then(crate::dialed_address)).await;
        chosen.ok_or(io::ErrorKind::HostUnreachable)?.connect_directly().await
    }

    async fn connect_directly(&self) -> io::Result<TcpStream> {
        if let Self::Socket(path) = self {
            // All that is done with a connection works on any stream socket.
            let socket = OwnedFd::from(UnixStream::connect(path).await?.into_std()?);
            return TcpStream::from_std(socket.into());
        }
        let each_in_turn = async {
            let mut result = Err(io::ErrorKind::NotFound.into());
            for address in self.addresses().await? {
                result = Network::default().dial(address).await;
                if result.is_ok() {
                    break;
                }
            }
            result
        };
        tokio::time::timeout(DIAL_TIMEOUT, each_in_turn)
            .await
            .map_err(|_| io::ErrorKind::TimedOut)?
    }

    /// A socket that talks to this server alone, and hears of its refusals.
    pub async fn connect_udp(&self) -> io::Result<UdpSocket> {
        // UDP cannot try one address after another, and IPv4 is the likelier to be served.
        let address = self
            .addresses()
            .await?
            .into_iter()
            .min_by_key(SocketAddr::is_ipv6)
            .ok_or(io::ErrorKind::NotFound)?;
        let socket = Network::default().dialer(address, Type::DGRAM)?;
        let _ = socket.set_recv_buffer_size(4 << 20);
        socket.connect(&address.into())?;
        UdpSocket::from_std(socket.into())
    }
}

/// The zone of a link-local address, as people write it.
pub fn interface_name(address: SocketAddr) -> Option<String> {
    let SocketAddr::V6(address) = address else { return None };
    let index = Some(address.scope_id()).filter(|index| *index != 0)?;
    #[cfg(target_os = "linux")]
    if let Ok(Ok(name)) = nix::net::if_::if_indextoname(index).map(std::ffi::CString::into_string)
        && !name.is_empty()
    {
        return Some(name);
    }
    Some(index.to_string())
}

pub fn interface_index(zone: &str) -> io::Result<u32> {
    if let Ok(index) = zone.parse() {
        return Ok(index);
    }
    let name = std::ffi::CString::new(zone)?;
    #[expect(unsafe_code, reason = "rustix offers this on Linux only")]
    // SAFETY: `name` is a NUL-terminated string that outlives the call.
    match unsafe { libc::if_nametoindex(name.as_ptr()) } {
        0 => Err(io::Error::new(
            io::ErrorKind::NotFound,
            format!("there is no network interface named `{zone}`"),
        )),
        index => Ok(index),
    }
}
