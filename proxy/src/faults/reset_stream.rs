//! `resetStream`: RST_STREAM, which hyper sends for an `h2::Error`.

use brownout_profiles::faults::{ResetReason, ResetStream};
use brownout_rules::Hit;
use h2::Reason;

use crate::http::body::BoxError;
use crate::http::exchange::Exchange;

pub(super) fn error(options: &ResetStream, hit: &Hit, exchange: &Exchange) -> BoxError {
    let reason = match options.reason {
        ResetReason::InternalError => Reason::INTERNAL_ERROR,
        ResetReason::RefusedStream => Reason::REFUSED_STREAM,
        ResetReason::Cancel => Reason::CANCEL,
        ResetReason::ProtocolError => Reason::PROTOCOL_ERROR,
        ResetReason::EnhanceYourCalm => Reason::ENHANCE_YOUR_CALM,
    };
    exchange.end(hit.reply().with_detail(format!("stream reset: {reason:?}")));
    h2::Error::from(reason).into()
}
