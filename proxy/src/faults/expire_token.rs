//! `expireToken`: the subject's bearer token stops working, and its file holds a new one.

use brownout_profiles::Fault;
use brownout_rules::Hit;

use crate::http::exchange::Exchange;

/// The hit that made this caller's token expire, now or earlier.
pub(crate) fn expiry(exchange: &Exchange) -> Option<Hit> {
    let tokens = &exchange.memory().tokens;
    if exchange.flow.is_facing(|fault| matches!(fault, Fault::ExpireToken(_))) {
        tokens.offer(&exchange.flow, exchange.bearer_token());
    }
    tokens.expiry_of(exchange.bearer_token()?)
}
