//! Reads as little of a message as a decision needs, and builds the replies that faults send.

use std::time::Duration;

use brownout_journal::{Call, Reply};
use hickory_proto::op::{
    Edns, Header, Message, MessageType, Metadata, OpCode, Query, ResponseCode,
};
use hickory_proto::rr::RecordType;
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder};

pub(crate) const HEADER_BYTES: usize = 12;
const ANSWER_COUNT: std::ops::Range<usize> = 6..8;
const EDNS_PAYLOAD: u16 = 1232;

/// Whether `packet` could be a query. Answering a response could start a loop.
pub(crate) fn is_query(packet: &[u8]) -> bool {
    packet.len() >= HEADER_BYTES && packet[2] & 0x80 == 0
}

pub(crate) fn id(packet: &[u8]) -> Option<u16> {
    packet.first_chunk().copied().map(u16::from_be_bytes)
}

pub(crate) fn set_id(packet: &mut [u8], id: u16) {
    if let Some(field) = packet.first_chunk_mut() {
        *field = id.to_be_bytes();
    }
}

/// The first question of a query or a reply.
pub(crate) fn question(packet: &[u8]) -> Option<Query> {
    let mut decoder = BinDecoder::new(packet);
    Header::read(&mut decoder).ok().filter(|header| header.counts.queries > 0)?;
    Query::read(&mut decoder).ok()
}

/// A name of ordinary letters needs none of hickory's escaping, which is slow.
pub(crate) fn name_of(question: &Query) -> String {
    let mut name = String::with_capacity(question.name.len());
    for label in question.name.iter() {
        if !label.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')) {
            name = question.name.to_lowercase().to_ascii();
            break;
        }
        name.extend(label.iter().map(|byte| char::from(byte.to_ascii_lowercase())).chain(['.']));
    }
    name.pop();
    if name.is_empty() { ".".into() } else { name }
}

pub(crate) fn describe(mut call: Call, question: Option<&Query>, transport: &str) -> Call {
    call.transport = Some(transport.to_owned());
    if let Some(question) = question {
        call.name = Some(name_of(question));
        call.record_type = Some(match question.query_type {
            RecordType::Unknown(number) => format!("TYPE{number}"),
            known => known.to_string(),
        });
    }
    call
}

/// How the journal describes a reply.
pub(crate) fn outcome(packet: &[u8]) -> Reply {
    let code = packet.get(3).map_or(0, |flags| flags & 0x0f);
    let names = ["NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED"];
    let name = names
        .get(usize::from(code))
        .map_or_else(|| format!("RCODE{code}"), |name| (*name).to_owned());
    let no_records = code == 0 && packet.get(ANSWER_COUNT) == Some(&[0, 0]);
    Reply { no_records, ..Reply::answer(code == 0, name) }
}

/// The whole query, if a fault can answer it.
pub(crate) fn parse_ordinary_query(packet: &[u8]) -> Option<Message> {
    Message::from_vec(packet)
        .ok()
        .filter(|query| query.metadata.op_code == OpCode::Query && query.queries.len() == 1)
}

/// An empty reply to `query`.
pub(crate) fn reply_to(query: &Message, code: ResponseCode) -> Message {
    let mut reply = Message::new(query.metadata.id, MessageType::Response, query.metadata.op_code);
    reply.metadata = Metadata::response_from_request(&query.metadata);
    // Without RA, Go and glibc take an empty answer for a lame referral and ask the next server.
    reply.metadata.recursion_available = true;
    reply.metadata.response_code = code;
    reply.queries.clone_from(&query.queries);
    reply.edns = query.edns.as_ref().map(|asked| {
        let mut edns = Edns::new();
        edns.set_max_payload(EDNS_PAYLOAD).set_dnssec_ok(asked.flags().dnssec_ok);
        edns
    });
    reply
}

pub(crate) fn ttl(duration: Duration) -> u32 {
    u32::try_from(duration.as_secs()).unwrap_or(u32::MAX)
}
