//! The run with no faults that comes first. It shows that the subject can work at all, and what new work it reacts to.

use std::collections::BTreeSet;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::{ApiError, Fields};
use brownout_profiles::expectations::{DEFAULT_WITHIN, Reconciles};
use serde_json::Value;
use tokio::time::Instant;

use super::habits::{Habit, Habits};
use super::new_work::{NewWork, Recipe};
use super::supplier::{Obstacle, Supplier, written_path};
use super::writes::Shape;

/// For the subject to serve its webhooks, to install its CRDs, or to make its first call.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// Where `reconciles` is optional, a subject that ignores all work should not cost more.
const OPTIONAL_PATIENCE: Duration = Duration::from_secs(24);
/// So long without a call is rest.
const REST: Duration = Duration::from_secs(1);
/// A subject that polls never rests.
const LONGEST_WAIT_FOR_REST: Duration = Duration::from_secs(4);
const LONGEST_ROUND: Duration = Duration::from_secs(8);
const MOST_KINDS: usize = 8;

/// What to try, and for how long.
#[derive(Clone, Copy)]
pub(crate) struct Rehearsal<'a> {
    pub models: &'a [Value],
    pub patience: Duration,
}

#[derive(Clone)]
pub(crate) enum Rehearsed {
    Fit(Habits),
    /// It cannot work, and this is why.
    Unfit(String),
}

pub(super) fn patience(options: &Reconciles) -> Duration {
    let within = options.within.unwrap_or(DEFAULT_WITHIN).0;
    if options.is_optional() { within.min(OPTIONAL_PATIENCE) } else { within }
}

impl Supplier<'_> {
    pub(crate) async fn rehearse(
        &mut self,
        Rehearsal { models, patience }: Rehearsal<'_>,
    ) -> Result<Rehearsed, Error> {
        let deadline = Instant::now() + START_PATIENCE;
        while !(self.is_all_placed() && self.writes.rest().is_some()) && Instant::now() < deadline {
            self.tick().await?;
        }
        if let Some(obstacle) = &self.obstacle {
            return Ok(Rehearsed::Unfit(obstacle.reason()));
        }
        self.await_rest(&mut []).await?;

        let mut kinds = BTreeSet::new();
        let one_of_each = models.iter().filter(|model| kinds.insert((model.group(), model.kind())));
        let models: Vec<_> = one_of_each.take(MOST_KINDS).cloned().collect();
        let mut tried = Vec::new();
        let mut ignored = Vec::new();
        let mut refusal = None;
        let last_deadline = Instant::now() + patience;
        // The next form of work is given while a late reaction to a copy still counts.
        for round in (0..3).take_while(|_| !models.is_empty()) {
            let recipes = match round {
                0 => models.iter().cloned().map(Recipe::Copy).collect(),
                // What the subject has made is in no ledger.
                1 if self.ledger.run_id().is_some() => Vec::new(),
                1 => self.removals(),
                _ => {
                    if let Some(removal) = tried.pop_if(|last: &mut Tried| last.round == 1) {
                        ignored.push(removal.work.what.clone());
                        // If the server refuses, the subject has made it again after all.
                        let _ = removal.work.take_back(self.ledger).await;
                    }
                    models.iter().cloned().map(Recipe::Change).collect()
                }
            };
            for mut work in recipes.into_iter().map(NewWork::new) {
                let heartbeats = self.writes.heartbeats();
                match work.give(self.ledger).await {
                    Ok(()) => {
                        tried.push(Tried { work, round, heartbeats, reactions: BTreeSet::new() })
                    }
                    Err(error) => _ = refusal.get_or_insert(format!("{}: {error}", work.what)),
                }
            }
            let is_worth_waiting =
                tried.last().is_some_and(|last| last.round == round || round == 2);
            let mut has_changed_again = false;
            let mut deadline = match round {
                2 => last_deadline,
                _ => Instant::now() + LONGEST_ROUND.min(patience / 3),
            };
            while is_worth_waiting && Instant::now() < deadline {
                self.observe(&mut tried).await?;
                if tried.iter().any(|tried| !tried.reactions.is_empty()) {
                    self.await_rest(&mut tried).await?;
                    let only_to_changes =
                        tried.iter().all(|it| it.round == 2 || it.reactions.is_empty());
                    if !only_to_changes || std::mem::replace(&mut has_changed_again, true) {
                        return Ok(Rehearsed::Fit(habits_of(tried)));
                    }
                    self.change_again(&mut tried).await;
                    deadline = deadline.max(Instant::now() + LONGEST_ROUND);
                }
            }
        }
        ignored.extend(tried.into_iter().map(|tried| tried.work.what));
        Ok(Rehearsed::Fit(Habits::Ignores(match refusal {
            Some(refusal) if ignored.is_empty() => refusal,
            _ => format!("even with no faults, it wrote nothing about {}", ignored.join("; ")),
        })))
    }

    /// A slow subject's first pass over an object looks like a reaction to a change, but only once.
    async fn change_again(&mut self, tried: &mut [Tried]) {
        for each in tried.iter_mut().filter(|each| !each.reactions.is_empty()) {
            each.reactions.clear();
            // A change that is refused gets no reaction, and so is no habit.
            let _ = each.work.give(self.ledger).await;
        }
    }

    /// The latest thing that the subject made by name, and whose loss costs no data.
    fn removals(&self) -> Vec<Recipe> {
        let is_removable = |call: &brownout_journal::Call| {
            call.verb.as_deref() == Some("create")
                && call.name.is_some()
                && call.namespace.is_some()
                && call.subresource.is_none()
                && !matches!(
                    call.resource.as_deref(),
                    Some("persistentvolumeclaims" | "namespaces")
                )
        };
        let call =
            self.writes.latest_first().map(|write| &*write.call).find(|call| is_removable(call));
        Vec::from_iter(
            call.map(|call| Recipe::Removal {
                path: written_path(call),
                call: Box::new(call.clone()),
            }),
        )
    }

    async fn observe(&mut self, tried: &mut [Tried]) -> Result<(), Error> {
        for call in self.tick().await? {
            let shape = Shape::of(&call);
            for each in tried.iter_mut().filter(|each| !each.reactions.contains(&shape)) {
                let is_reaction = match each.heartbeats.contains(&shape) {
                    true => each.work.is_new_to(&call),
                    false => self.concerns(&call, &each.work).await,
                };
                each.reactions.extend(is_reaction.then(|| shape.clone()));
            }
        }
        Ok(())
    }

    async fn await_rest(&mut self, tried: &mut [Tried]) -> Result<(), Error> {
        let deadline = Instant::now() + LONGEST_WAIT_FOR_REST;
        while self.writes.rest().is_some_and(|rest| rest < REST) && Instant::now() < deadline {
            self.observe(tried).await?;
        }
        Ok(())
    }
}

struct Tried {
    work: NewWork,
    round: u8,
    /// Those that were going on when it was given.
    heartbeats: BTreeSet<Shape>,
    reactions: BTreeSet<Shape>,
}

/// Only the earliest form that got a reaction is kept, since a later one shows less.
fn habits_of(mut tried: Vec<Tried>) -> Habits {
    tried.retain(|tried| !tried.reactions.is_empty());
    let round = tried.first().map(|first| first.round);
    let earliest = tried.into_iter().filter(|tried| Some(tried.round) == round);
    Habits::Reacts(
        earliest
            .map(|tried| Habit { recipe: tried.work.recipe, reactions: tried.reactions })
            .collect(),
    )
}

impl Obstacle {
    fn reason(&self) -> String {
        let waited = START_PATIENCE.as_secs();
        match self {
            Self::ClosedPort(port) => format!(
                "its webhook does not answer: after {waited} s, nothing listens on its port {port}"
            ),
            Self::Refusal { object, error: error @ ApiError::UnknownKind { .. } } => {
                format!("the {object} cannot be created: {error}; --apply its CRD")
            }
            Self::Refusal { object, error } => {
                format!("the {object} could not be created in {waited} s: {error}")
            }
        }
    }
}
