//! The Leases that the subject holds, and when they run out.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_journal::{Event, Reply};

use super::run::RunState;
use crate::flows::Moment;

#[derive(Default)]
pub(crate) struct Leases {
    /// Those of the subject's present life, by namespace and name.
    held: BTreeMap<[Option<String>; 2], Lease>,
    /// When a life first ended with a Lease in hand, after a hit.
    pub exited_at: Option<Duration>,
    /// A Lease ran out, and was won again.
    pub was_regained: bool,
}

#[derive(Default)]
struct Lease {
    /// A renewal by patch need not repeat it.
    duration: Option<Duration>,
    renewed: Option<Duration>,
}

impl Leases {
    pub fn observe(&mut self, Moment { event, traffic, .. }: Moment<'_>, run: &RunState) {
        if let Event::SubjectExited { .. } = event {
            let was_cut_off = self.expiry().is_some() && run.first_hit().is_some();
            self.exited_at = self.exited_at.or(was_cut_off.then_some(run.now));
            self.held.clear();
        }
        let Some(call) = traffic.map(|(attempt, _)| &attempt.call) else { return };
        let claim = call.lease.as_ref().filter(|_| call.is_write() && run.is_direct(&call.target));
        let Some(claim) = claim else { return };
        let is_stored = event.reply().is_some_and(Reply::is_accepted) || run.loses_response(event);
        self.was_regained |= is_stored && self.expiry().is_some_and(|expiry| expiry < run.now);
        let lease = self.held.entry([call.namespace.clone(), call.name.clone()]).or_default();
        if is_stored || lease.duration.is_none() {
            let claimed = claim.seconds.map(|seconds| Duration::from_secs(seconds.into()));
            lease.duration = claimed.or(lease.duration);
        }
        if is_stored {
            lease.renewed = Some(run.now);
        }
    }

    /// When the last of them runs out.
    pub fn expiry(&self) -> Option<Duration> {
        self.held.values().filter_map(|lease| Some(lease.renewed? + lease.duration?)).max()
    }

    pub fn any_renewed(&self) -> bool {
        self.held.values().any(|lease| lease.renewed.is_some())
    }
}
