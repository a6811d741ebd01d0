//! `answer`: other addresses. A family with none gets an empty answer, so the real ones cannot leak.

use std::net::IpAddr;

use brownout_profiles::TimeSpan;
use brownout_profiles::faults::Negative;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};

use crate::message::{reply_to, ttl};

pub(crate) fn reply(query: &Message, addresses: &[IpAddr], lifetime: TimeSpan) -> Option<Message> {
    let question = query
        .queries
        .first()
        .filter(|question| matches!(question.query_type, RecordType::A | RecordType::AAAA))?;
    let data = addresses.iter().filter_map(|address| match (*address, question.query_type) {
        (IpAddr::V4(address), RecordType::A) => Some(RData::A(address.into())),
        (IpAddr::V6(address), RecordType::AAAA) => Some(RData::AAAA(address.into())),
        _ => None,
    });
    let mut reply = reply_to(query, ResponseCode::NoError);
    reply.add_answers(
        data.map(|data| Record::from_rdata(question.name.clone(), ttl(lifetime.0), data)),
    );
    if reply.answers.is_empty() {
        return super::negative::reply(query, ResponseCode::NoError, &Negative { ttl: lifetime });
    }
    Some(reply)
}
