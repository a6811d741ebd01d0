//! `hang`: a request that is accepted and not answered.

use brownout_engine::Hit;
use brownout_profiles::faults::{ResetReason, ResetStream};

use crate::http::body::BoxError;
use crate::http::exchange::Exchange;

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
