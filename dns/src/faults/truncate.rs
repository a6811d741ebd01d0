//! `truncate` with `keep`: the real answer, cut short as by a server that sends what fits.

use brownout_journal::Reply;
use brownout_profiles::Fault;
use brownout_profiles::faults::Truncate;
use brownout_rules::Flow;
use hickory_proto::op::Message;

use crate::message;

fn kept(fault: &Fault) -> Option<usize> {
    match fault {
        Fault::Truncate(Truncate { keep: keep @ 1.. }) => Some(usize::from(*keep)),
        _ => None,
    }
}

/// What is left of a reply over UDP, if a rule hits it. One with no record to spare is no hit.
pub(crate) fn shorten(flow: &Flow, packet: &[u8]) -> Option<(Vec<u8>, Reply)> {
    if !flow.is_facing(|fault| kept(fault).is_some()) {
        return None;
    }
    let mut reply = Message::from_vec(packet).ok()?;
    let is_cut = |fault: &Fault| kept(fault).is_some_and(|kept| kept < reply.answers.len());
    let hit = flow.decide(|offer| is_cut(offer.fault)).pop()?;
    reply.answers.truncate(kept(hit.fault())?);
    reply.authorities.clear();
    reply.additionals.clear();
    reply.metadata.truncation = true;
    let bytes = reply.to_vec().ok()?;
    let outcome = Reply { code: message::outcome(&bytes).code, ..hit.reply() };
    Some((bytes, outcome.with_detail("truncated")))
}
