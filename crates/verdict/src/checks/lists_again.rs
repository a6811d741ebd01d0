//! `listsAgain`: once the server no longer has a watch's version, the whole collection is read again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Kind};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Focus, Phase, Standing};
use crate::flows::{Moment, Turn};
use crate::hint::Hint;
use crate::observations::Observations;
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsExpiry,
    AwaitsList(Arc<Call>),
    NoWatchExpired,
    ReadAgain { watches: usize },
    NotReadAgain { watch: Arc<Call>, expired: Seconds, within: Seconds },
}

struct ListsAgain {
    focus: Focus,
    /// The watches whose clients have missed events, and since when.
    stale: BTreeMap<u64, (Duration, Arc<Call>)>,
    read_again: usize,
}

pub(super) fn check(_: &expectations::ListsAgain, focus: Focus) -> Box<dyn Check> {
    Box::new(ListsAgain { focus, stale: BTreeMap::new(), read_again: 0 })
}

impl ListsAgain {
    fn oldest(&self) -> Option<&(Duration, Arc<Call>)> {
        self.stale.values().min_by_key(|(since, _)| *since)
    }
}

/// Whether `read` gives every object that `watch` was about.
fn covers(read: &Call, watch: &Call) -> bool {
    let is_as_wide = |read: &Option<String>, watch| read.is_none() || read == watch;
    read.whole_state
        && read.target == watch.target
        && read.client.ip() == watch.client.ip()
        && read.group == watch.group
        && read.resource == watch.resource
        && is_as_wide(&read.namespace, &watch.namespace)
        && is_as_wide(&read.label_selector, &watch.label_selector)
        && is_as_wide(&read.field_selector, &watch.field_selector)
}

/// A watch of one object starts anew from a get of it.
fn gets_object_of(read: &Call, watch: &Call) -> bool {
    read.verb.as_deref() == Some("get")
        && watch.name.is_some()
        && [&read.group, &read.resource, &read.namespace, &read.name]
            == [&watch.group, &watch.resource, &watch.namespace, &watch.name]
}

impl Check for ListsAgain {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let (attempt, turn) = moment.traffic?;
        let reply = moment.event.reply()?;
        let call = &attempt.call;
        if turn == Turn::Succeeded {
            let stale_before = self.stale.len();
            self.stale.retain(|_, (since, watch)| {
                attempt.began < *since || !(covers(call, watch) || gets_object_of(call, watch))
            });
            self.read_again += stale_before - self.stale.len();
        } else if call.kind == Kind::Watch
            && !reply.got_through()
            && self.focus.has_started(&seen.run)
            && self.focus.includes(call, Some(reply))
            && (self.focus.matcher.is_some() || reply.code.as_deref() == Some("410"))
        {
            self.stale.entry(attempt.key).or_insert_with(|| (seen.run.now, call.clone()));
        }
        None
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        match (self.oldest().cloned(), self.read_again) {
            (Some((since, watch)), _) if phase == Phase::Overdue => {
                let (expired, within) = (seen.run.clock_at(since), Seconds(self.focus.within));
                Fail.because(Reason::NotReadAgain { watch, expired, within })
                    .with_hint(Hint::ListAgain)
            }
            (Some((_, watch)), _) => Open.because(Reason::AwaitsList(watch)),
            (None, 0) if seen.run.faults_over().is_none() => Open.because(Reason::AwaitsExpiry),
            (None, 0) => Unknown.because(Reason::NoWatchExpired),
            (None, watches) => Pass.because(Reason::ReadAgain { watches }),
        }
    }

    fn deadline(&self, seen: &Observations) -> Option<Duration> {
        Some(self.oldest()?.0.max(seen.run.finite_rules_over?) + self.focus.within)
    }
}

#[cfg(test)]
mod tests {
    use brownout_journal::fake::{FakeRun, call};

    use super::*;
    use crate::fake::standing;

    fn expired() -> FakeRun {
        let run = FakeRun::expecting("listsAgain: {within: 5s}");
        run.fault_starts().at(1.0).fails("watch pods", 410).fault_ends()
    }

    #[test]
    fn a_list_makes_up_for_an_expired_watch() {
        let records = expired().at(2.0).succeeds("list pods").end();
        assert_eq!(standing(records), Pass.because(Reason::ReadAgain { watches: 1 }));
    }

    #[test]
    fn a_new_watch_or_a_list_of_other_objects_does_not() {
        let records = expired().succeeds("watch pods").succeeds("list nodes").at(7.0).end();
        let [expired, within] = [1, 5].map(|seconds| Seconds(Duration::from_secs(seconds)));
        let reason = Reason::NotReadAgain { watch: call("watch pods").into(), expired, within };
        assert_eq!(standing(records), Fail.because(reason).with_hint(Hint::ListAgain));
    }

    #[test]
    fn another_error_shows_nothing() {
        let run = FakeRun::expecting("listsAgain").fault_starts().fails("watch pods", 500);
        assert_eq!(standing(run.fault_ends().end()), Unknown.because(Reason::NoWatchExpired));
    }
}
