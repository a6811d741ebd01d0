//! `loseResponse`: the server has answered, so a write is committed, and the client gets something else.

use brownout_profiles::Fault;
use brownout_rules::Hit;

use crate::http::body::Answer;
use crate::http::exchange::Exchange;

/// What the client gets in place of the real response. `None` lets that through after all.
pub(crate) async fn instead(hit: &Hit, exchange: &Exchange) -> Option<Answer> {
    let Fault::LoseResponse(lost) = hit.fault() else { return None };
    match &*lost.then {
        Fault::Hang(_) => super::hang::hold(hit, exchange).await.err().map(Err),
        then => Some(super::end_request(then, hit, exchange).await),
    }
}
