//! Resource versions that a fault has turned down. A real server would turn them down again.

use std::sync::Mutex;

use brownout_base::lock;
use brownout_journal::Call;
use brownout_rules::{Flow, Hit};

use super::{Resource, remember};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// This version and all older ones have been compacted.
    TooOld(u64),
    /// The server has not reached this version.
    TooLarge(u64),
}

/// The version that a read asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wanted {
    Latest,
    /// Any state at all is `AtLeast(0)`.
    AtLeast(u64),
    /// The state at a version, or the events since.
    Exactly(u64),
}

impl Wanted {
    pub fn version(self) -> Option<u64> {
        match self {
            Self::Latest | Self::AtLeast(0) => None,
            Self::AtLeast(version) | Self::Exactly(version) => Some(version),
        }
    }
}

impl Refusal {
    fn covers(self, wanted: Wanted) -> bool {
        match self {
            Self::TooOld(newest) => matches!(wanted, Wanted::Exactly(version) if version <= newest),
            Self::TooLarge(oldest) => wanted.version().is_some_and(|version| version >= oldest),
        }
    }
}

#[derive(Default)]
pub(crate) struct RefusedVersions(Mutex<Vec<Entry>>);

struct Entry {
    resource: Resource,
    refusal: Refusal,
    hit: Hit,
}

impl RefusedVersions {
    pub fn add(&self, call: &Call, refusal: Refusal, hit: &Hit) {
        let resource = Resource::of(call);
        let mut entries = lock(&self.0);
        let is_same = |entry: &Entry| {
            entry.resource == resource && entry.refusal == refusal && entry.hit.shares_window(hit)
        };
        entries.retain(|entry| !entry.hit.is_cleared() && !is_same(entry));
        remember(&mut entries, Entry { resource, refusal, hit: hit.clone() });
    }

    /// The hit because of which this read is turned down.
    pub fn against(&self, flow: &Flow, wanted: Wanted) -> Option<Hit> {
        let resource = Resource::of(flow.call());
        let entries = lock(&self.0);
        let applies = |entry: &&Entry| {
            entry.resource == resource
                && entry.refusal.covers(wanted)
                && flow.is_in_scope_of(&entry.hit)
        };
        entries.iter().rfind(applies).map(|entry| entry.hit.clone())
    }

    pub fn concern(&self, call: &Call) -> bool {
        let resource = Resource::of(call);
        lock(&self.0).iter().any(|entry| entry.resource == resource && !entry.hit.is_cleared())
    }

    /// A client was handed `version` with the whole state, so it must be able to go on from there.
    /// Where nothing has changed since the fault, that is the very version that expired.
    pub fn handed_out(&self, call: &Call, version: u64) {
        let resource = Resource::of(call);
        lock(&self.0).retain_mut(|entry| match &mut entry.refusal {
            _ if entry.resource != resource => true,
            Refusal::TooOld(newest) => {
                *newest = version.saturating_sub(1).min(*newest);
                *newest > 0
            }
            Refusal::TooLarge(_) => false,
        });
    }
}
