//! Tells whoever asked for it which addresses the real server gave for a name.

use std::net::IpAddr;
use std::sync::Arc;

use hickory_proto::op::Message;
use hickory_proto::rr::RecordType;

use crate::message;

type Listener = dyn Fn(&str, &[IpAddr]) + Send + Sync;

/// By default nobody listens, and no reply is parsed.
#[derive(Clone, Default)]
pub struct AnswerListener(Option<Arc<Listener>>);

impl AnswerListener {
    /// `listener` is called before the client has the reply, and also when that has no address.
    pub fn new(listener: impl Fn(&str, &[IpAddr]) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub(crate) fn tell(&self, reply: &[u8]) {
        if let Some(listener) = &self.0
            && let Ok(reply) = Message::from_vec(reply)
            && let [question] = &reply.queries[..]
            && matches!(question.query_type, RecordType::A | RecordType::AAAA)
        {
            let addresses = reply.answers.iter().filter_map(|record| record.data.ip_addr());
            listener(&message::name_of(question), &Vec::from_iter(addresses));
        }
    }
}
