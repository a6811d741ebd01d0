//! What a request asks of the task that owns its connection.

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use crate::connection::Ending;

pub(crate) enum Order {
    /// Take no new requests, and close after the open ones.
    GoAway,
    /// The same, once the responses on their way have been sent. Some clients drop one that comes after a GOAWAY.
    GoAwayAfterResponses,
    End(Ending),
    FlushThen(Ending),
    /// Answer once all that was sent before has been written to the client.
    Drain(oneshot::Sender<()>),
    /// Run this once the connection has been upgraded.
    Tunnel(BoxFuture<'static, Ending>),
}

#[derive(Clone)]
pub(crate) struct Orders(pub(super) mpsc::UnboundedSender<Order>);

impl Orders {
    /// With the owner gone, there is nothing left to order.
    pub fn give(&self, order: Order) {
        let _ = self.0.send(order);
    }
}
