//! `goaway`: the server is shutting down, with or without patience for open requests.

use brownout_profiles::Fault;
use brownout_rules::Hit;

use crate::connection::Ending;
use crate::http::exchange::Exchange;
use crate::http::order::Order;
use crate::http::session::Session;

/// Sends the GOAWAY itself, if one of `hits` asks for it.
pub(crate) fn announce(hits: &[Hit], session: &Session) {
    if hits.iter().any(|hit| matches!(hit.fault(), Fault::Goaway(goaway) if goaway.graceful)) {
        session.orders.give(Order::GoAway);
    }
}

pub(super) async fn abruptly<T>(hit: &Hit, exchange: &Exchange) -> T {
    let reply = hit.reply().with_detail("GOAWAY, and the connection closed");
    exchange.end(reply.clone());
    exchange.session.orders.give(Order::GoAway);
    exchange.session.abort(Order::FlushThen(Ending::Close(reply))).await
}
