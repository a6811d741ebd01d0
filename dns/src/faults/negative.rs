//! `nxdomain` and `nodata`. Resolvers cache them for as long as the SOA says (RFC 2308).

use brownout_profiles::faults::Negative;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::rdata::SOA;
use hickory_proto::rr::{Name, RData, Record};

use crate::message::{reply_to, ttl};

pub(crate) fn reply(query: &Message, code: ResponseCode, options: &Negative) -> Option<Message> {
    let zone = query.queries.first()?.name.base_name();
    let ttl = ttl(options.ttl.0);
    let server = Name::from_ascii("ns.brownout.invalid.").ok()?;
    let contact = Name::from_ascii("hostmaster.brownout.invalid.").ok()?;
    let soa = SOA::new(server, contact, 1, 7200, 1800, 86400, ttl);
    let mut reply = reply_to(query, code);
    reply.metadata.authoritative = true;
    reply.add_authority(Record::from_rdata(zone, ttl, RData::SOA(soa)));
    Some(reply)
}
