//! `cut`: a close in mid-stream. It is decided at the byte where it falls, so a shorter reply is no hit.

use brownout_journal::Reply;
use brownout_profiles::Fault;
use brownout_rules::{Flow, Hit};

use crate::connection::Ending;
use crate::http::exchange::Exchange;
use crate::http::order::Order;

pub(crate) fn is_facing(flow: &Flow) -> bool {
    flow.is_facing(|fault| matches!(fault, Fault::Cut(_)))
}

/// If the next `length` bytes after `sent` are cut: how many of them get through, and the outcome.
pub(crate) fn decide(flow: &Flow, sent: u64, length: usize) -> Option<(usize, Reply)> {
    let kept = |fault: &Fault| match fault {
        Fault::Cut(cut) => {
            usize::try_from(cut.after_bytes.saturating_sub(sent)).ok().filter(|kept| *kept < length)
        }
        _ => None,
    };
    let hit = flow.decide(|offer| kept(offer.fault).is_some()).pop()?;
    Some((kept(hit.fault())?, outcome(&hit)))
}

pub(super) async fn at_once<T>(hit: &Hit, exchange: &Exchange) -> T {
    exchange.end(outcome(hit));
    exchange.session.abort(Order::End(Ending::Close(outcome(hit)))).await
}

fn outcome(hit: &Hit) -> Reply {
    hit.reply().with_detail("connection cut")
}
