//! A connection's owner. It carries out `refuse`, `blackhole`, and `hang` and `reset` of whole
//! connections. All reads and writes happen in this task, so holding a connection is not polling it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use brownout_journal::Reply;
use brownout_net::{reset_on_close, set_silent};
use brownout_profiles::faults::{Connections, Existing, HangAt};
use brownout_profiles::{Fault, Protocol};
use brownout_rules::{Hit, Offer};
use futures_util::future::OptionFuture;

use super::{Ending, Link, Plane, Route};

/// Closing with unread bytes is a reset, which could cost the client the end of its reply.
const LINGER: Duration = Duration::from_secs(2);

/// An idle connection's memory is this future and its plane's, so all that is brief is boxed.
pub(super) async fn own(link: Arc<Link>, route: Arc<Route>, plane: Arc<impl Plane>) {
    let mut work = Box::pin(async {
        let upstream = match Box::pin(route.dial(link.socket())).await {
            Ok(upstream) => upstream,
            Err(error) => return Ending::upstream_failed(error),
        };
        plane.serve(link.clone(), upstream).await
    });
    let mut changes = link.flow().target().changes();
    let mut holds = Holds { link: &link, hits: Vec::new(), silent: false };
    let ending = loop {
        if let Some(hit) =
            link.flow().decide(|offer| interrupts(offer, link.flow().target().protocol())).pop()
        {
            if !hit.fault().holds_traffic() {
                break Ending::Reset(hit.reply().with_detail("connection reset"));
            }
            holds.hits.push(hit);
        }
        holds.follow();
        let is_held = !holds.hits.is_empty();
        link.held.store(is_held, Ordering::Relaxed);
        let release = OptionFuture::from(is_held.then(|| Box::pin(holds.next_release())));
        tokio::select! {
            biased;
            () = changes.next() => {}
            Some(released) = release => if let Err(ending) = released { break ending },
            ending = &mut work, if !is_held => break ending,
        }
    };
    // The requests on the connection read its fate when they are dropped.
    link.flow().end(match &ending {
        Ending::Close(reply) | Ending::Reset(reply) => reply.clone(),
        Ending::Finished => Reply::OK,
    });
    drop(work);
    holds.hits.clear();
    holds.follow();
    match ending {
        Ending::Reset(_) => return reset_on_close(link.socket()),
        Ending::Finished => return,
        Ending::Close(_) => {}
    }
    drop(ending);
    Box::pin(async {
        link.close_write().await;
        let _ = tokio::time::timeout(LINGER, link.discard_input()).await;
    })
    .await;
}

/// Whether a fault ends or holds a whole connection.
pub fn interrupts(Offer { fault, was_open, .. }: Offer<'_>, protocol: Protocol) -> bool {
    match fault {
        Fault::Refuse(refuse) => refuse.existing == Existing::Reset,
        Fault::Blackhole(blackhole) => match blackhole.connections {
            Connections::All => true,
            Connections::Established => was_open,
            Connections::New => false,
        },
        Fault::Hang(hang) if hang.at == HangAt::Handshake => !was_open,
        Fault::Hang(_) | Fault::Reset(_) => protocol == Protocol::Tcp,
        _ => false,
    }
}

struct Holds<'a> {
    link: &'a Link,
    hits: Vec<Hit>,
    silent: bool,
}

impl Holds<'_> {
    /// A hung connection still acknowledges packets. A blackholed one does not.
    fn follow(&mut self) {
        let silent = self.hits.iter().any(|hit| matches!(hit.fault(), Fault::Blackhole(_)));
        if std::mem::replace(&mut self.silent, silent) != silent
            && let Err(error) = set_silent(self.link.socket(), silent)
        {
            self.link.flow().target().gap(format!("`blackhole` could not be carried out: {error}"));
        }
    }

    async fn next_release(&mut self) -> Result<(), Ending> {
        let Some(hit) = self.hits.last() else { return std::future::pending().await };
        if !hit.hold().await {
            return Err(Ending::Reset(hit.reply().with_detail("connection reset")));
        }
        self.hits.pop();
        Ok(())
    }
}
