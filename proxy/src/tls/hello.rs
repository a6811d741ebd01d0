//! Whether a client speaks TLS, and which name it asks for.

use std::time::Duration;

use rustls::server::Acceptor;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

const TLS_HANDSHAKE: u8 = 0x16;
const MAX_BYTES: usize = 32 << 10;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Hello {
    Plaintext,
    Tls(String),
}

impl Hello {
    /// Leaves the client's first bytes in the socket. A client that dials an address names no server, and means `dialed`.
    pub async fn peek(client: &TcpStream, dialed: std::net::IpAddr) -> Option<Self> {
        let mut buffer = vec![0; MAX_BYTES];
        let whole = async {
            loop {
                let length = client.peek(&mut buffer).await.ok().filter(|length| *length > 0)?;
                if buffer[0] != TLS_HANDSHAKE {
                    return Some(Self::Plaintext);
                }
                let mut acceptor = Acceptor::default();
                let mut unread = &buffer[..length];
                while acceptor.read_tls(&mut unread).ok()? > 0 {
                    if let Some(accepted) = acceptor.accept().ok()? {
                        let name = accepted.client_hello().server_name().map(str::to_owned);
                        return Some(Self::Tls(name.unwrap_or_else(|| dialed.to_string())));
                    }
                }
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(TIMEOUT, whole).await.ok().flatten()
    }
}
