//! Which faults a large operator's calls are spared, so that its exploration comes to an end.

use std::collections::BTreeMap;

use super::life::RECREATE;
use super::{Choice, Fault};
use crate::digest::id_of;
use crate::learn::{KnownCall, Signature};

/// How many of a call's occurrences in one stage are tried.
const MAX_OCCURRENCES: usize = 3;
/// One function makes all of an older client's calls for discovery, which are dozens.
const MAX_DISCOVERY_CALLS: usize = 3;
/// How many calls get each fault that a client library deals with.
const SAMPLE: usize = 12;
/// An operator is large if it makes more different calls.
const MOST_CALLS_OF_SMALL: usize = 2 * SAMPLE;

pub(super) struct Sampling<'a> {
    calls: &'a [KnownCall],
    /// Without it, `--faults` has asked for all.
    is_allowed: bool,
    is_large: bool,
    sample: Vec<&'a Signature>,
}

impl<'a> Sampling<'a> {
    pub fn new(calls: &'a [KnownCall], choice: &Choice) -> Self {
        let mut this =
            Self { calls, is_allowed: choice.samples, is_large: false, sample: Vec::new() };
        // One call of each verb, then a second of each, and so on.
        let mut of_verb = BTreeMap::<&str, usize>::new();
        let mut rank = |call: &'a KnownCall| {
            *of_verb.entry(&call.signature.verb).and_modify(|count| *count += 1).or_default()
        };
        let distinct = calls.iter().filter(|call| this.is_new(call) && !this.is_surplus(call));
        let mut ranked = Vec::from_iter(distinct.map(|call| (rank(call), call)));
        ranked.sort_by_key(|(rank, call)| (*rank, !call.is_write));
        this.is_large = this.is_allowed && ranked.len() > MOST_CALLS_OF_SMALL;
        let taken = ranked.into_iter().enumerate();
        let taken = taken.filter(|(place, (_, call))| *place < SAMPLE || !this.thins_out(call));
        this.sample = taken.map(|(_, (_, call))| &call.signature).collect();
        this
    }

    /// No one library stands behind the calls to services, and each may leave something in one.
    fn thins_out(&self, call: &KnownCall) -> bool {
        self.is_large && call.effect.is_none()
    }

    fn earlier(&self, call: &KnownCall) -> impl Iterator<Item = &KnownCall> {
        self.calls.iter().take_while(move |other| !std::ptr::eq(*other, call))
    }

    /// Whether no earlier stage has the call.
    pub fn is_new(&self, call: &KnownCall) -> bool {
        self.earlier(call).all(|earlier| earlier.signature != call.signature)
    }

    /// Whether other calls for discovery stand for it.
    pub fn is_surplus(&self, call: &KnownCall) -> bool {
        let discovery = self.calls.iter().filter(|it| it.signature.is_discovery());
        self.is_allowed
            && call.signature.is_discovery()
            && !discovery.take(MAX_DISCOVERY_CALLS).any(|it| it.signature == call.signature)
    }

    /// Whether it gets the faults that a client library deals with.
    pub fn is_sampled(&self, call: &KnownCall) -> bool {
        self.sample.contains(&&call.signature)
    }

    pub fn most_occurrences(&self, call: &KnownCall) -> usize {
        match call.is_election {
            true => 1,
            false => MAX_OCCURRENCES - usize::from(self.thins_out(call)),
        }
    }

    /// A repeat of another call gets one of the faults, and a repeat of a repeat gets none.
    pub fn pick(&self, call: &KnownCall, occurrence: usize, faults: &[Fault]) -> Vec<Fault> {
        if !self.thins_out(call) {
            return faults.into();
        }
        let kind = call.signature.anywhere();
        // Each read has its own way to take an error for "not found".
        let differs_only_in_name = call.is_write
            && self
                .earlier(call)
                .any(|it| it.stage == call.stage && it.signature.anywhere() == kind);
        let is_redone = call.stage == RECREATE && !self.is_new(call);
        let ways = [differs_only_in_name, is_redone, occurrence > 1];
        match ways.into_iter().filter(|is_repeat| *is_repeat).count() {
            0 => faults.into(),
            1 => {
                // Every shard must draw the same.
                let lot = id_of(&(&call.signature, &call.stage, occurrence));
                let lot = usize::from_str_radix(&lot, 16).unwrap_or_default();
                Vec::from_iter(faults.get(lot % faults.len().max(1)).copied())
            }
            _ => Vec::new(),
        }
    }

    /// A streamed list always shows the latest state, and each such case would outwait a Lease to learn that.
    pub fn spares_stale_reads(&self) -> bool {
        let mut signatures = self.calls.iter().map(|call| &call.signature);
        self.is_allowed
            && signatures.clone().all(|call| call.verb != "list")
            && signatures.any(|call| call.resource.as_ref().is_some_and(|it| it.from_scratch))
    }
}
