//! The faults that answer a query themselves.

pub(crate) mod answer;
pub(crate) mod negative;
pub(crate) mod truncate;

use brownout_profiles::Fault;
use brownout_profiles::faults::Truncate;
use hickory_proto::op::{Message, ResponseCode};

use crate::message::reply_to;

/// What `fault` replies to `query`, if it is one that replies and this query is one for it.
pub(crate) fn reply(fault: &Fault, query: &Message, over_udp: bool) -> Option<Message> {
    match fault {
        Fault::Nxdomain(options) => negative::reply(query, ResponseCode::NXDomain, options),
        Fault::Nodata(options) => negative::reply(query, ResponseCode::NoError, options),
        Fault::Servfail(_) => Some(reply_to(query, ResponseCode::ServFail)),
        Fault::DnsRefused(_) => Some(reply_to(query, ResponseCode::Refused)),
        Fault::Truncate(Truncate { keep: 0 }) => {
            over_udp.then(|| reply_to(query, ResponseCode::NoError).truncate())
        }
        Fault::Answer(options) => answer::reply(query, &options.addresses, options.ttl),
        _ => None,
    }
}
