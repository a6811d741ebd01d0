//! Dials the real server.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::time::Duration;

use tokio::net::{TcpStream, UdpSocket};

const DIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// A name is looked up afresh for each dial, so the server may move.
#[derive(Clone, Debug)]
pub enum Upstream {
    Fixed(SocketAddr),
    Named(String, u16),
}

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

    pub async fn connect(&self) -> io::Result<TcpStream> {
        let dial = async {
            match self {
                Self::Fixed(address) => TcpStream::connect(address).await,
                Self::Named(host, port) => TcpStream::connect((host.as_str(), *port)).await,
            }
        };
        let stream = tokio::time::timeout(DIAL_TIMEOUT, dial)
            .await
            .map_err(|_| io::ErrorKind::TimedOut)??;
        // Dialing a closed local port can end up connected to itself, and would keep the server from its port.
        if stream.local_addr()? == stream.peer_addr()? {
            crate::reset_on_close(&stream);
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// A socket that talks to this server alone, and hears of its refusals.
    pub async fn connect_udp(&self) -> io::Result<UdpSocket> {
        let address = match self {
            Self::Fixed(address) => *address,
            Self::Named(host, port) => {
                // UDP cannot try one address after another, and IPv4 is the likelier to be served.
                let addresses = tokio::net::lookup_host((host.as_str(), *port)).await?;
                addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?
            }
        };
        let anywhere: IpAddr = if address.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let socket = UdpSocket::bind((anywhere, 0)).await?;
        let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20);
        socket.connect(address).await?;
        Ok(socket)
    }
}

fn interface_index(zone: &str) -> io::Result<u32> {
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
