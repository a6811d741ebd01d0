//! A unix socket in front of a service's target.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use brownout_base::Error;
use brownout_net::Network;
use tokio::net::UnixListener;
use tokio::task::JoinSet;

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Relays each client to `target`, until dropped. While that refuses, a client is closed at once, and so can be counted.
pub(crate) fn relay(
    path: &Path,
    network: Network,
    target: SocketAddr,
) -> Result<impl Future<Output = ()> + use<>, Error> {
    let listener = UnixListener::bind(path).map_err(|error| {
        Error::environment(
            format!("cannot listen on a unix socket: {error}"),
            "point TMPDIR at a folder with a short path",
        )
    })?;
    Ok(async move {
        let mut clients = JoinSet::new();
        loop {
            let Ok((mut client, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            while clients.try_join_next().is_some() {}
            let network = network.clone();
            clients.spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut network.dial(target).await?).await
            });
        }
    })
}
