//! `reset`: a TCP RST, which takes the connection's other requests with it.

use brownout_rules::Hit;

use crate::connection::Ending;
use crate::http::exchange::Exchange;
use crate::http::order::Order;

pub(super) async fn connection<T>(hit: &Hit, exchange: &Exchange) -> T {
    let reply = hit.reply().with_detail("connection reset");
    exchange.end(reply.clone());
    exchange.session.abort(Order::End(Ending::Reset(reply))).await
}
