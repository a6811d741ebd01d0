//! The listeners of a hub and of its replicas.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use brownout_base::Error;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub(super) const MAX_DATAGRAM_BYTES: usize = u16::MAX as usize;
const MAX_CONNECTIONS: usize = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    let listener = TcpListener::bind(address).await;
    listener.map_err(|error| Error::cannot_listen("the sidecar", address, &error))
}

/// A connection that fails is closed, which tells its peer.
pub(super) async fn serve<F>(listener: TcpListener, answer: impl Fn(TcpStream) -> F) -> Infallible
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let accepted = listener.accept().await;
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((stream, _)) if connections.len() < MAX_CONNECTIONS => {
                _ = stream.set_nodelay(true);
                connections.spawn(answer(stream));
            }
            _ => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}
