//! One example of each call, from which a report explains a rule that hit nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, Kind, Reply, Role};

use super::run::RunState;
use crate::flows::{Moment, Turn};

const KEPT: usize = 2000;

#[derive(Default)]
pub struct DistinctCalls(BTreeMap<(u64, bool), SeenCall>);

pub struct SeenCall {
    pub call: Arc<Call>,
    pub first: Duration,
    /// The latest, for triggers on `outcome` and `code`.
    pub reply: Option<Reply>,
    /// For each rule, whether it was active at some time when the call came.
    pub during: Vec<bool>,
    /// The run's, when it last came. Until there are more, heavy traffic need not go through the rules again.
    openings: u64,
}

impl DistinctCalls {
    pub(crate) fn observe(&mut self, moment: Moment<'_>, run: &RunState) {
        let Some((attempt, turn)) = moment.traffic else { return };
        let key = (attempt.key, attempt.call.kind == Kind::Watch);
        if let Event::Response { reply, .. } = moment.event {
            self.0.entry(key).and_modify(|seen| seen.reply = Some(reply.clone()));
        }
        let is_new = turn == Turn::Began && attempt.call.role() != Role::Transport;
        if is_new && (self.0.len() < KEPT || self.0.contains_key(&key)) {
            let seen = self.0.entry(key).or_insert_with(|| SeenCall {
                call: attempt.call.clone(),
                first: run.now,
                reply: None,
                during: vec![false; run.rules.len()],
                openings: 0,
            });
            if std::mem::replace(&mut seen.openings, run.openings) != run.openings {
                let rules = seen.during.iter_mut().zip(&run.rules);
                rules.for_each(|(during, rule)| *during |= rule.active);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &SeenCall> {
        self.0.values()
    }
}
