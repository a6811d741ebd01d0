//! A nameserver for a target that has records instead of an upstream. Faults treat it as they do any other.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use brownout_net::{Datagrams, Inbox, Listener, UdpClients};
use brownout_profiles::TimeSpan;
use brownout_profiles::faults::Negative;
use futures_util::StreamExt;
use hickory_proto::op::ResponseCode;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::faults::{answer, negative};
use crate::{message, tcp};

/// Short, so that a resolver's cache does not hide a fault.
const TTL: TimeSpan = TimeSpan(Duration::from_secs(1));
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The addresses of each name. No other name exists.
#[derive(Clone, Debug, Default)]
pub struct Records(BTreeMap<String, Vec<IpAddr>>);

impl Records {
    pub fn add(&mut self, name: &str, addresses: &[IpAddr]) {
        self.0
            .entry(name.trim_end_matches('.').to_ascii_lowercase())
            .or_default()
            .extend(addresses);
    }

    /// Serves until dropped.
    pub async fn serve(self, udp: Arc<Datagrams>, tcp: Arc<Listener>) {
        let records = Arc::new(self);
        let datagrams = async {
            let mut inbox = Inbox::default();
            loop {
                udp.receive(&mut inbox).await;
                let replies = inbox
                    .drain()
                    .filter_map(|(query, client)| Some((records.reply(query, true)?, client)));
                for (reply, client) in Vec::from_iter(replies) {
                    udp.send(&[(&reply, client)]).await;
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
            let reply = self.reply(&queries.next().await?.ok()?, false)?;
            writer.write_all(&tcp::framed(&reply)).await.ok()?;
        }
    }

    fn reply(&self, packet: &[u8], over_udp: bool) -> Option<Vec<u8>> {
        let query = message::parse_ordinary_query(packet)?;
        let none = |code| negative::reply(&query, code, &Negative { ttl: TTL });
        let reply = match self.0.get(&message::name_of(query.queries.first()?)) {
            Some(addresses) => {
                answer::reply(&query, addresses, TTL).or_else(|| none(ResponseCode::NoError))
            }
            None => none(ResponseCode::NXDomain),
        }?;
        let limit = if over_udp { query.max_payload() } else { u16::MAX };
        reply
            .to_vec()
            .ok()
            .filter(|it| it.len() <= limit.into())
            .or_else(|| reply.truncate().to_vec().ok())
    }
}

#[test]
fn a_name_has_its_addresses_and_nothing_else() {
    use hickory_proto::op::{Message, Query};
    use hickory_proto::rr::RecordType::{A, AAAA, SRV};
    let mut records = Records::default();
    records.add("Etcd-0.test.", &[[192, 0, 2, 1].into()]);
    let ask = |name: &str, kind| {
        let mut query = Message::query();
        query.add_query(Query::query(name.parse().unwrap(), kind));
        let reply =
            Message::from_vec(&records.reply(&query.to_vec().unwrap(), true).unwrap()).unwrap();
        (reply.metadata.response_code, reply.answers.len())
    };
    assert_eq!(ask("ETCD-0.test.", A), (ResponseCode::NoError, 1));
    assert_eq!([AAAA, SRV].map(|kind| ask("etcd-0.test.", kind)), [(ResponseCode::NoError, 0); 2]);
    assert_eq!(ask("etcd-1.test.", A), (ResponseCode::NXDomain, 0));
}
