//! Accepts connections and gives each one owner task, whatever the protocol.

mod link;
mod owner;
mod pacer;
mod route;
mod wire;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Kind, Reply};
use brownout_net::{Listener, Upstream, next_worker, reset_on_close};
use brownout_profiles::Address;
use brownout_rules::TargetHandle;
use futures_util::FutureExt;
pub use link::Link;
pub use owner::interrupts;
pub(crate) use pacer::Pacer;
pub use route::Route;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
pub use wire::Wire;

const MAX_CONNECTIONS: usize = 30_000;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// How a client's connection ends, and what the journal says of it.
#[derive(Debug)]
pub enum Ending {
    Close(Reply),
    Reset(Reply),
    /// Each side has closed its half, and that was passed on.
    Finished,
}

impl Ending {
    pub(crate) fn client_left() -> Self {
        Self::Close(Reply::closed_by_client())
    }

    /// Passes a failure of the real server on as it was, rather than as an answer made up for it.
    pub(crate) fn upstream_failed(error: impl std::fmt::Display) -> Self {
        Self::Reset(Reply::failed(format!("upstream: {error}")))
    }
}

/// Speaks one protocol between a client and its own upstream connection.
pub trait Plane: Send + Sync + 'static {
    fn serve(&self, client: Arc<Link>, upstream: TcpStream) -> impl Future<Output = Ending> + Send;
}

/// Serves an endpoint until dropped, which ends its connections too.
pub async fn serve_endpoint(
    target: TargetHandle,
    listener: Arc<Listener>,
    address: Arc<Address>,
    upstream: Upstream,
    plane: impl Plane,
) {
    let refusing = listener.clone();
    let route = Arc::new(Route::new(
        target.clone(),
        move |down| refusing.set_upstream_down(down),
        address,
        upstream,
    ));
    let plane = Arc::new(plane);
    tokio::join!(
        route.mirror_refusals(),
        serve_connections(target, listener, |_| Some((route.clone(), plane.clone())))
    );
}

/// Serves each connection on the route that `choose` gives it, and resets one that gets none.
pub async fn serve_connections<P: Plane>(
    target: TargetHandle,
    listener: Arc<Listener>,
    mut choose: impl FnMut(&TcpStream) -> Option<(Arc<Route>, Arc<P>)>,
) {
    let mut acceptor = listener.acceptor();
    let mut owners = JoinSet::new();
    let mut worker = next_worker();
    loop {
        let accepted = acceptor.accept_for(&worker).await;
        // To wait for those that end would cost a wake-up for each.
        while owners.try_join_next().is_some() {}
        match accepted {
            Ok((socket, _)) if owners.len() >= MAX_CONNECTIONS => {
                reset_on_close(&socket);
                target.gap(format!(
                    "an endpoint reached its limit of {MAX_CONNECTIONS} connections, and reset more"
                ));
            }
            Ok((socket, client)) => {
                let Some((route, plane)) = choose(&socket) else {
                    reset_on_close(&socket);
                    continue;
                };
                let flow =
                    target.open(target.call(Kind::Connection, route.address.clone(), client));
                let owner = owner::own(Arc::new(Link::new(socket, flow)), route, plane);
                let target = target.clone();
                let reporting = AssertUnwindSafe(owner).catch_unwind().map(move |ended| {
                    ended.unwrap_or_else(|_| target.gap("a connection's task panicked"));
                });
                owners.spawn_on(reporting, &worker);
                worker = next_worker();
            }
            Err(error) => {
                target.gap(format!("Brownout could not accept a connection: {error}"));
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}
