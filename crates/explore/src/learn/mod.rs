//! From the journals of clean runs to the calls that can be tried, and those that cannot.

mod names;
mod signature;

use std::collections::{BTreeSet, HashMap};

use brownout_end_state::calls::{changes_state, is_election};
use brownout_profiles::{Clause, Effect};
use brownout_report::exploration::{NotTried, Reason};
pub(crate) use signature::Signature;

use crate::trace::{Exchange, Trace};

/// A call that every clean run makes in one stage.
#[derive(Clone, Debug)]
pub(crate) struct KnownCall {
    pub signature: Signature,
    pub label: String,
    /// Empty where the run has no stages.
    pub stage: String,
    /// How often, at least.
    pub times: usize,
    pub is_write: bool,
    /// Of a call to a service.
    pub effect: Option<Effect>,
    pub is_election: bool,
    /// How long the Lease lasts that it claims.
    pub lease_seconds: Option<u32>,
    pub could_conflict: bool,
    /// How many queries one lookup is. It asks for A and AAAA at once, and either is enough.
    pub queries: usize,
    /// The names of other calls that its pattern fits too.
    pub spared: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Calls {
    /// In the order that they were first made.
    pub known: Vec<KnownCall>,
    pub not_tried: Vec<NotTried>,
}

/// All that the clean runs show of one call in one stage.
struct Sightings<'a> {
    signature: Signature,
    stage: &'a str,
    by_run: Vec<Vec<&'a Exchange>>,
}

pub(crate) fn calls(runs: &[Trace], skip: &[Clause]) -> Calls {
    let all = sightings(runs);
    let mut calls = Calls::default();
    let mut left_out = Vec::new();
    for sightings in &all {
        let Some(example) = sightings.exchanges().next().map(|exchange| &*exchange.call) else {
            continue;
        };
        let signature = &sightings.signature;
        let label = signature.label(example);
        if let Some(reason) = sightings.obstacle(skip) {
            left_out.push((signature, NotTried { call: label, reason }));
            continue;
        }
        let types = sightings.exchanges().map(|exchange| &exchange.call.record_type);
        let queries = types.collect::<BTreeSet<_>>().len();
        calls.known.push(KnownCall {
            signature: signature.clone(),
            label,
            stage: sightings.stage.into(),
            times: sightings.fewest().div_ceil(queries),
            is_write: changes_state(example),
            effect: example.effect(),
            is_election: is_election(example),
            lease_seconds: example
                .lease
                .as_ref()
                .filter(|_| example.claims_lease())
                .and_then(|it| it.seconds),
            could_conflict: example.conditional,
            queries,
            spared: spared_by(signature, &all),
        });
    }
    for (signature, call) in left_out {
        let is_tried_elsewhere = calls.known.iter().any(|known| known.signature == *signature);
        if !is_tried_elsewhere && !calls.not_tried.contains(&call) {
            calls.not_tried.push(call);
        }
    }
    calls
}

fn sightings(runs: &[Trace]) -> Vec<Sightings<'_>> {
    let signatures_of =
        |run: &Trace| run.exchanges.iter().map(|it| Signature::of(&it.call)).collect();
    let signatures: Vec<Vec<_>> = runs.iter().map(signatures_of).collect();
    let patterns = names::patterns(&signatures);
    let mut all = Vec::new();
    let mut places = HashMap::new();
    for (index, (run, signatures)) in runs.iter().zip(signatures).enumerate() {
        for (exchange, mut signature) in run.exchanges.iter().zip(signatures) {
            if let Some(pattern) = patterns.get(&signature) {
                signature.name.clone_from(pattern);
            }
            let stage = exchange.call.stage.as_deref().unwrap_or_default();
            let place = *places.entry((signature.clone(), stage)).or_insert(all.len());
            if place == all.len() {
                all.push(Sightings { signature, stage, by_run: vec![Vec::new(); runs.len()] });
            }
            all[place].by_run[index].push(exchange);
        }
    }
    all
}

impl Sightings<'_> {
    fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.by_run.iter().flatten().copied()
    }

    /// Of the times that a rule could hit.
    fn fewest(&self) -> usize {
        let times = |run: &Vec<&Exchange>| run.iter().filter(|it| !it.precedes_time_zero).count();
        self.by_run.iter().map(times).min().unwrap_or(0)
    }

    fn obstacle(&self, skip: &[Clause]) -> Option<Reason> {
        let is_skipped =
            |it: &Exchange| skip.iter().any(|clause| it.call.satisfies(clause, it.reply.as_ref()));
        let got_through =
            |it: &Exchange| it.reply.as_ref().is_some_and(|reply| reply.got_through());
        if self.exchanges().any(is_skipped) {
            Some(Reason::Skipped)
        } else if self.signature.resource.as_ref().is_some_and(|it| it.plural == "events") {
            Some(Reason::BestEffort)
        } else if self.exchanges().all(|it| it.precedes_time_zero) {
            Some(Reason::BeforeTimeZero)
        } else if !self.exchanges().any(got_through) {
            Some(Reason::FailsAnyway)
        } else {
            (self.fewest() == 0).then_some(Reason::NotInEveryRun)
        }
    }
}

fn spared_by(signature: &Signature, all: &[Sightings<'_>]) -> Vec<String> {
    const MOST: usize = 256;
    let Some((start, end)) = signature.name.split_once('*') else { return Vec::new() };
    let end = end.rsplit('*').next().unwrap_or_default();
    let kind = signature.nameless();
    let others = all.iter().map(|it| &it.signature).filter(|other| {
        // `/vms/*` fits `/vms/*/disks` too, which must not spare the former in turn.
        let is_narrower = !other.name.contains('*') || other.name.len() > signature.name.len();
        let fits = other.name.starts_with(start) && other.name.ends_with(end);
        *other != signature && fits && is_narrower && other.nameless() == kind
    });
    let names: BTreeSet<_> = others.map(|other| other.name.clone()).collect();
    names.into_iter().take(MOST).collect()
}
