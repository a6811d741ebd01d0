//! A nameserver of Brownout's own, behind a target. Faults treat it as they do any other.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use brownout_net::{Datagrams, Inbox, Listener, UdpClients, Upstream};
use brownout_profiles::TimeSpan;
use brownout_profiles::faults::Negative;
use futures_util::StreamExt;
use hickory_proto::op::{Message, ResponseCode};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::faults::{answer, negative};
use crate::{UPSTREAM_TIMEOUT, message, tcp, udp};

/// Short, so that a resolver's cache does not hide a fault.
const TTL: TimeSpan = TimeSpan(Duration::from_secs(1));
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Each query that is passed on has a socket. Past this, one is dropped.
const MAX_PASSED_ON: usize = 256;

/// Gives the addresses of a name, if a service has claimed it.
pub type Claims = Arc<dyn Fn(&str) -> Option<Vec<IpAddr>> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Records {
    addresses: BTreeMap<String, Vec<IpAddr>>,
    /// They come before the other names.
    pub claims: Option<Claims>,
    /// Who is asked for any other name. With none, no other name exists.
    pub upstream: Option<Upstream>,
}

impl Records {
    pub fn add(&mut self, name: &str, addresses: &[IpAddr]) {
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        self.addresses.entry(name).or_default().extend(addresses);
    }

    /// Serves until dropped.
    pub async fn serve(self, udp: Arc<Datagrams>, tcp: Arc<Listener>) {
        let records = Arc::new(self);
        let datagrams = async {
            let (mut inbox, mut replies) = (Inbox::default(), JoinSet::new());
            loop {
                udp.receive(&mut inbox).await;
                while replies.try_join_next().is_some() {}
                for (query, client) in inbox.drain().take(MAX_PASSED_ON - replies.len()) {
                    let (records, udp, query) = (records.clone(), udp.clone(), query.to_vec());
                    replies.spawn(async move {
                        if let Some(reply) = records.reply(&query, true).await {
                            udp.send(&[(&reply, client)]).await;
                        }
                    });
                }
            }
        };
        let streams = async {
            let (mut acceptor, mut clients) = (tcp.acceptor(), JoinSet::new());
            loop {
                match acceptor.accept().await {
                    Ok((client, _)) => _ = clients.spawn(records.clone().serve_stream(client)),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
                while clients.try_join_next().is_some() {}
            }
        };
        tokio::join!(datagrams, streams);
    }

    async fn serve_stream(self: Arc<Self>, client: TcpStream) -> Option<()> {
        let (reader, mut writer) = client.into_split();
        let mut queries = std::pin::pin!(tcp::messages(reader));
        loop {
            let reply = self.reply(&queries.next().await?.ok()?, false).await?;
            writer.write_all(&tcp::framed(&reply)).await.ok()?;
        }
    }

    async fn reply(&self, packet: &[u8], over_udp: bool) -> Option<Vec<u8>> {
        let query = message::parse_ordinary_query(packet)?;
        let name = message::name_of(query.queries.first()?);
        let claimed = self.claims.as_ref().and_then(|claims| claims(&name));
        let reply = match (claimed.as_ref().or(self.addresses.get(&name)), &self.upstream) {
            (Some(addresses), _) => answer::reply(&query, addresses, TTL)
                .or_else(|| empty(&query, ResponseCode::NoError)),
            (None, None) => empty(&query, ResponseCode::NXDomain),
            (None, Some(upstream)) => {
                match timeout(UPSTREAM_TIMEOUT, ask(upstream, packet, over_udp)).await.ok()? {
                    Some(reply) => return Some(reply),
                    // On a machine that is offline, a search list must still get to the claimed name.
                    None => empty(&query, ResponseCode::NXDomain),
                }
            }
        }?;
        let limit = if over_udp { query.max_payload() } else { u16::MAX };
        let whole = reply.to_vec().ok().filter(|it| it.len() <= limit.into());
        whole.or_else(|| reply.truncate().to_vec().ok())
    }
}

fn empty(query: &Message, code: ResponseCode) -> Option<Message> {
    negative::reply(query, code, &Negative { ttl: TTL })
}

/// There is no reply from a server that cannot be reached.
async fn ask(upstream: &Upstream, query: &[u8], over_udp: bool) -> Option<Vec<u8>> {
    if !over_udp {
        let mut stream = upstream.connect().await.ok()?;
        stream.write_all(&tcp::framed(query)).await.ok()?;
        return std::pin::pin!(tcp::messages(stream)).next().await?.ok();
    }
    let (socket, mut reply) = (upstream.connect_udp().await.ok()?, vec![0; u16::MAX.into()]);
    socket.send(query).await.ok()?;
    let length = udp::unless_refused(&socket, socket.recv(&mut reply)).await.ok()?;
    reply.truncate(length);
    Some(reply)
}
