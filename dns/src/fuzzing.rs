//! A way in to the private handling of messages, for fuzzing. It panics only on a bug.

use brownout_journal::{Call, Kind};
use brownout_profiles::{Fault, Protocol};

use crate::{faults, message};

/// Any reply that a fault makes goes with the query.
pub fn query(packet: &[u8], faults: &[Fault]) {
    message::describe(
        Call::on_loopback(Kind::Query, "dns", Protocol::Dns),
        message::question(packet).as_ref(),
        "udp",
    );
    message::outcome(packet);
    let Some(query) = message::parse_ordinary_query(packet).filter(|_| message::is_query(packet))
    else {
        return;
    };
    for reply in faults.iter().filter_map(|fault| faults::reply(fault, &query, true)?.to_vec().ok())
    {
        assert!(!message::is_query(&reply));
        assert_eq!(
            (message::id(&reply), message::question(&reply)),
            (message::id(packet), message::question(packet))
        );
    }
}
