//! The Leases that the subject holds, and when they run out.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use brownout_journal::{Call, Event, Reply};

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
    /// The replicas whose Lease another has taken, and since when they have been without it.
    deposed: BTreeMap<Replica, Duration>,
}

#[derive(Default)]
struct Lease {
    /// A renewal by patch need not repeat it.
    duration: Option<Duration>,
    renewed: Option<Duration>,
    holder: Option<(String, Replica)>,
}

/// All that tells one replica's calls from another's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Replica(IpAddr, String, u8);

impl Replica {
    fn behind(call: &Call) -> Self {
        let agent = call.user_agent.as_deref().unwrap_or_default();
        Self(call.client.ip(), agent.trim_end_matches("/leader-election").into(), call.replica())
    }
}

impl Lease {
    fn expiry(&self) -> Option<Duration> {
        Some(self.renewed? + self.duration?)
    }
}

impl Leases {
    pub fn observe(&mut self, Moment { event, traffic, .. }: Moment<'_>, run: &RunState) {
        if let Event::SubjectExited { .. } = event {
            let was_cut_off = self.expiry().is_some() && run.first_hit().is_some();
            self.exited_at = self.exited_at.or(was_cut_off.then_some(run.now));
            self.held.clear();
            self.deposed.clear();
        }
        let Some(call) = traffic.map(|(attempt, _)| &attempt.call) else { return };
        let claim = call.lease.as_ref().filter(|_| call.is_write() && run.is_direct(&call.target));
        let Some(claim) = claim else { return };
        let is_stored = event.reply().is_some_and(Reply::is_accepted) || run.loses_response(event);
        self.was_regained |= is_stored && self.expiry().is_some_and(|expiry| expiry < run.now);
        let lease = self.held.entry([call.namespace.clone(), call.name.clone()]).or_default();
        if let Some(holder) = claim.holder.as_ref().filter(|it| is_stored && !it.is_empty()) {
            let replica = Replica::behind(call);
            let since = lease.expiry().map_or(run.now, |expiry| expiry.min(run.now));
            let former = lease.holder.replace((holder.clone(), replica.clone()));
            self.deposed
                .extend(former.filter(|(name, _)| name != holder).map(|(_, it)| (it, since)));
            self.deposed.remove(&replica);
        }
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
        self.held.values().filter_map(Lease::expiry).max()
    }

    /// Since when the replica that makes this call has held none, if a rival has taken its Lease.
    pub fn deposed_since(&self, call: &Call) -> Option<Duration> {
        let replica = Replica::behind(call);
        let mut holders = self.held.values().filter_map(|lease| lease.holder.as_ref());
        self.deposed.get(&replica).copied().filter(|_| holders.all(|(_, it)| *it != replica))
    }

    /// Whether this replica has lost its Lease to another, or has not renewed it for a third of its duration.
    pub fn is_slipping_from(&self, number: u8, now: Duration) -> bool {
        let is_its_own =
            |lease: &&Lease| lease.holder.as_ref().is_some_and(|(_, it)| it.2 == number);
        let is_fresh = |lease: &Lease| {
            lease.renewed.zip(lease.duration).is_some_and(|(at, length)| now < at + length / 3)
        };
        !self.held.values().filter(is_its_own).any(is_fresh)
    }

    pub fn longest(&self) -> Duration {
        self.held.values().filter_map(|lease| lease.duration).max().unwrap_or_default()
    }

    /// When the first replica lost its Lease to a rival.
    pub fn first_deposal(&self) -> Option<Duration> {
        self.deposed.values().copied().min()
    }

    pub fn any_renewed(&self) -> bool {
        self.held.values().any(|lease| lease.renewed.is_some())
    }
}
