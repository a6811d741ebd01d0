//! The network namespace that a socket is made in, and the mark on Brownout's own dials.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use socket2::{Domain, Protocol, Socket, Type};
use tokio::net::{TcpSocket, TcpStream};

type Maker = dyn Fn(Domain, Type, Option<Protocol>) -> io::Result<Socket> + Send + Sync;

static DIAL_MARK: AtomicU32 = AtomicU32::new(0);

/// Keeps Brownout's dials into a private network from being led out of it again.
const INWARD_MARK: u32 = 1;

/// By default, the one that this process is in.
#[derive(Clone, Default)]
pub struct Network {
    pub(crate) maker: Option<Arc<Maker>>,
    /// Dials come from this address, and meet the rules that the program's own do.
    pub(crate) guest: Option<Ipv4Addr>,
}

impl Network {
    pub fn is_private(&self) -> bool {
        self.maker.is_some()
    }

    /// The same one, with its dials coming from `source`.
    pub fn as_guest(&self, source: Ipv4Addr) -> Self {
        Self { guest: Some(source), ..self.clone() }
    }

    pub async fn dial(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = self.dialer(address, Type::STREAM)?;
        let stream = TcpSocket::from_std_stream(socket.into()).connect(address).await?;
        // Dialing a closed local port can end up connected to itself, and would keep the server from its port.
        if stream.local_addr()? == address {
            crate::reset_on_close(&stream);
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    pub(crate) fn socket(
        &self,
        domain: Domain,
        kind: Type,
        protocol: Option<Protocol>,
    ) -> io::Result<Socket> {
        let socket = match &self.maker {
            Some(make) => make(domain, kind, protocol),
            #[cfg(target_os = "linux")]
            None => return Socket::new(domain, kind.nonblocking(), protocol),
            #[cfg(not(target_os = "linux"))]
            None => Socket::new(domain, kind, protocol),
        }?;
        socket.set_nonblocking(true)?;
        Ok(socket)
    }

    /// A socket that can dial `address`, past a capture.
    pub(crate) fn dialer(&self, address: SocketAddr, kind: Type) -> io::Result<Socket> {
        let socket = self.socket(Domain::for_address(address), kind, None)?;
        if let Some(source) = self.guest {
            if address.is_ipv4() {
                socket.bind(&SocketAddr::from((source, 0)).into())?;
            }
            return Ok(socket);
        }
        match if self.is_private() { INWARD_MARK } else { DIAL_MARK.load(Ordering::Relaxed) } {
            0 => {}
            #[cfg(target_os = "linux")]
            mark => socket.set_mark(mark)?,
            #[cfg(not(target_os = "linux"))]
            _ => {}
        }
        Ok(socket)
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn mark_dials(mark: u32) {
    DIAL_MARK.store(mark, Ordering::Relaxed);
}
