//! `listsAgain`: once the server no longer has a watch's version, the whole collection is read again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::count;
use brownout_journal::{Call, Kind};

use super::focus::Focus;
use super::{Check, Facts, Hint, Moment, Standing, Turn};
use crate::seconds;

pub(super) struct ListsAgain {
    focus: Focus,
    /// The watches whose clients have missed events, and since when.
    stale: BTreeMap<u64, (Duration, Arc<Call>)>,
    read_again: usize,
}

impl ListsAgain {
    pub fn new(focus: Focus) -> Self {
        Self { focus, stale: BTreeMap::new(), read_again: 0 }
    }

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
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let (attempt, turn) = moment.traffic?;
        let reply = moment.event.reply()?;
        let call = &attempt.call;
        if *turn == Turn::Succeeded {
            let stale_before = self.stale.len();
            self.stale.retain(|_, (since, watch)| {
                attempt.began < *since || !(covers(call, watch) || gets_object_of(call, watch))
            });
            self.read_again += stale_before - self.stale.len();
        } else if call.kind == Kind::Watch
            && !reply.got_through()
            && self.focus.has_started(facts)
            && self.focus.includes(call, Some(reply))
            && (self.focus.matcher.is_some() || reply.code.as_deref() == Some("410"))
        {
            self.stale.entry(attempt.key).or_insert_with(|| (facts.now, call.clone()));
        }
        None
    }

    fn standing(&self, facts: &Facts) -> Standing {
        match (self.oldest(), self.read_again) {
            (Some((_, watch)), _) => {
                Standing::Open(format!("the objects of {watch} to be read again"))
            }
            (None, 0) if facts.faults_over().is_none() => {
                Standing::Open("a watch to expire".into())
            }
            (None, 0) => Standing::Unknown("no watch expired".into()),
            (None, watches) => Standing::Pass(format!(
                "read everything again after {}",
                count(watches, "expired watch", "expired watches")
            )),
        }
    }

    fn deadline(&self, facts: &Facts) -> Option<Duration> {
        let since = self.oldest()?.0;
        Some(since.max(facts.finite_rules_over?) + self.focus.within())
    }

    fn expire(&self, facts: &Facts) -> Standing {
        let Some((since, watch)) = self.oldest() else { return self.standing(facts) };
        Standing::Fail(format!(
            "{watch} expired at {}, and its objects were not read again within {}",
            seconds(facts.elapsed(*since)),
            seconds(self.focus.within())
        ))
    }

    fn hint(&self, _: &Facts) -> Option<Hint> {
        Some(Hint::ListAgain)
    }
}
