//! `hang`: a request that is accepted and not answered, or not to the end.

use std::sync::Arc;

use brownout_profiles::Fault;
use brownout_profiles::faults::{Hang, HangAt, ResetReason, ResetStream};
use brownout_rules::{Hit, Offer};
use futures_util::{StreamExt, TryFutureExt};

use crate::http::body::{BoxError, Frames};
use crate::http::exchange::Exchange;

/// Keeps back the body of a response, if a rule with `at: body` hits it.
pub(crate) fn hold_body(exchange: &Arc<Exchange>, frames: Frames) -> Frames {
    let at_body = |offer: Offer<'_>| matches!(offer.fault, Fault::Hang(Hang { at: HangAt::Body }));
    let Some(hit) = exchange.flow.decide(at_body).pop() else { return frames };
    let exchange = exchange.clone();
    let released =
        async move { exchange.while_client_waits(hold(&hit, &exchange)).await.map(|()| frames) };
    released.try_flatten_stream().boxed()
}

/// Returns once the request may go on. One that was to stay dead is torn down when its profile is cleared.
pub(crate) async fn hold(hit: &Hit, exchange: &Exchange) -> Result<(), BoxError> {
    match hit.hold().await {
        true => Ok(()),
        false if exchange.session.is_h2() => Err(super::reset_stream::error(
            &ResetStream { reason: ResetReason::Cancel },
            hit,
            exchange,
        )),
        false => super::reset::connection(hit, exchange).await,
    }
}
