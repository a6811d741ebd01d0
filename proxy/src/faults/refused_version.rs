//! Errors about a resource version, which come again for as long as a client asks for that version.

use std::time::Duration;

use brownout_journal::Reply;
use brownout_profiles::faults::Status;
use brownout_profiles::{Fault, TimeSpan};
use brownout_rules::Hit;

use crate::http::exchange::Exchange;
use crate::kubernetes::status::is_too_large_version;
use crate::kubernetes::{protobuf, versions};
use crate::memory::refused_versions::Refusal;

/// The error that a fault answers with. `watchExpire`, and a stall that expires, have no options for it.
pub(crate) fn error_of(fault: &Fault) -> Status {
    match fault {
        Fault::Status(status) => status.clone(),
        Fault::WatchError(error) => {
            let status = error.status();
            // The server's cache always adds this.
            let retry_after =
                is_too_large_version(&status).then_some(TimeSpan(Duration::from_secs(1)));
            Status { retry_after, ..status }
        }
        Fault::LoseResponse(lost) => error_of(&lost.then),
        _ => Status::plain(410),
    }
}

/// If `error` is about the client's version, keeps that refused. A watch may have `reached` a later one than it asked for.
pub(crate) fn remember(error: &Status, reached: Option<u64>, hit: &Hit, exchange: &Exchange) {
    let call = exchange.flow.call();
    let Some(version) = reached.max(versions::wanted(call, &exchange.head).version()) else {
        return;
    };
    let refusal = match error.code {
        410 => Refusal::TooOld(version),
        _ if is_too_large_version(error) => Refusal::TooLarge(version),
        _ => return,
    };
    exchange.memory().refused_versions.add(call, refusal, hit);
}

/// The error for a read of a version that was refused before, and the hit that did so.
pub(crate) fn again(exchange: &Exchange) -> Option<(Status, Hit)> {
    let call = exchange.flow.call();
    if call.resource_version.is_none() && !call.continues {
        return None;
    }
    let hit = exchange
        .memory()
        .refused_versions
        .against(&exchange.flow, versions::wanted(call, &exchange.head))?;
    // A stall that expires does so only at its end.
    let is_early = matches!(hit.fault(), Fault::WatchStall(_)) && !hit.is_over();
    (!is_early).then(|| (error_of(hit.fault()), hit))
}

/// How the journal has a watch that ended with an injected ERROR event.
pub(crate) fn outcome(status: &protobuf::Status, hit: &Hit) -> Reply {
    let words = if status.reason.is_empty() { &status.message } else { &status.reason };
    hit.reply().with_code(status.code).with_detail(words)
}
