//! One query and its faults, on either transport.

use std::cell::LazyCell;

use brownout_journal::Reply;
use brownout_profiles::Fault;
use brownout_profiles::faults::{Direction, Hang, HangAt};
use brownout_rules::{Flow, Hit, Offer, delay};
use tokio::time::Instant;

use crate::{faults, message};

pub(crate) struct Exchange {
    pub flow: Flow,
    hits: Vec<Hit>,
    over_udp: bool,
}

/// What to do with a query.
pub(crate) enum Plan {
    Forward,
    Answer(Vec<u8>, Reply),
    Drop,
    Reset(Reply),
}

impl Exchange {
    pub fn begin(flow: Flow, packet: &[u8], over_udp: bool) -> Self {
        let query = LazyCell::new(|| message::parse_ordinary_query(packet));
        let hits = flow.decide(|Offer { fault, .. }| match fault {
            Fault::Latency(_) | Fault::Hang(Hang { at: HangAt::Request }) => true,
            Fault::Reset(_) | Fault::Cut(_) => !over_udp,
            _ => {
                query.as_ref().is_some_and(|query| faults::reply(fault, query, over_udp).is_some())
            }
        });
        Self { flow, hits, over_udp }
    }

    /// No fault hit it, so it needs no task of its own.
    pub fn is_plain(&self) -> bool {
        self.hits.is_empty()
    }

    /// Waits out the latency on the way there.
    pub async fn plan(&self, packet: &[u8]) -> Plan {
        self.wait(Direction::Upstream).await;
        let Some(hit) = self.hits.iter().find(|hit| hit.fault().is_final()) else {
            return Plan::Forward;
        };
        match hit.fault() {
            Fault::Cut(_) => Plan::Forward,
            Fault::Reset(_) => Plan::Reset(hit.reply().with_detail("connection reset")),
            _ => self.answer(hit, packet).unwrap_or_else(|| {
                self.flow.end(hit.reply().with_detail("dropped"));
                Plan::Drop
            }),
        }
    }

    fn answer(&self, hit: &Hit, packet: &[u8]) -> Option<Plan> {
        let query = message::parse_ordinary_query(packet)?;
        let reply = faults::reply(hit.fault(), &query, self.over_udp)?;
        let mut bytes = reply.to_vec().ok()?;
        if self.over_udp && bytes.len() > usize::from(query.max_payload()) {
            bytes = reply.truncate().to_vec().ok()?;
        }
        let Reply { code, no_records, .. } = message::outcome(&bytes);
        let outcome = Reply { code, no_records, ..hit.reply() };
        Some(Plan::Answer(bytes, outcome))
    }

    /// How many bytes a `cut` lets through, and the outcome then.
    pub fn cut(&self) -> Option<(usize, Reply)> {
        self.hits.iter().find_map(|hit| match hit.fault() {
            Fault::Cut(cut) => Some((
                usize::try_from(cut.after_bytes).unwrap_or(usize::MAX),
                hit.reply().with_detail("connection cut"),
            )),
            _ => None,
        })
    }

    /// Waits out the latency on the way back, and records the outcome. The reply may then be sent.
    pub async fn conclude(&self, outcome: Reply) {
        self.wait(Direction::Downstream).await;
        self.flow.end(outcome);
    }

    async fn wait(&self, towards: Direction) {
        delay(&self.hits, Instant::now(), |hit| hit.latency(towards, 0)).await;
    }
}
