//! Runs with no faults. The first finds out what work the subject does, and a repeat what varies by chance.

use std::collections::BTreeSet;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::Fields;
use brownout_journal::Weakness;
use serde_json::Value;

use super::changes::changes_to;
use super::effect::{Effect, Progress, Reaction, Reading};
use super::moves::{Copy, Move};
use super::rest::{START_PATIENCE, Wait};
use super::script::{Lesson, Script, Step};
use super::supplier::Supplier;
use crate::observer::check_steady;

/// So long without a call is rest, until the subject has shown how long it pauses.
const FIRST_QUIET: Duration = Duration::from_secs(1);
/// From then on, it is this much more than its longest pause.
const QUIET_MARGIN: Duration = Duration::from_millis(500);
const LONGEST_QUIET: Duration = Duration::from_secs(12);
/// Before a FAIL stands, for what comes late.
const THOROUGH_QUIET: Duration = Duration::from_secs(3);
const MOST_KINDS: usize = 8;
const UNSTEADY: &str = "even with no faults, it does not do the same work twice";

/// What to try, and for how long.
#[derive(Clone, Copy)]
pub(crate) struct Rehearsal<'a> {
    pub models: &'a [Value],
    pub patience: Duration,
    pub round: Round<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Round<'a> {
    /// So many of the most telling changes to the work are passed over.
    First {
        spared_changes: usize,
    },
    /// Each step ends as soon as it has led to the same.
    Repeat(&'a Script),
    Thorough {
        script: &'a Script,
        is_renamed: bool,
    },
}

pub(crate) enum Rehearsed {
    Fit(Lesson),
    /// It cannot work, and this is why.
    Unfit(String),
}

/// A first rehearsal, as it goes.
struct Search<'s, 'a> {
    supplier: &'s mut Supplier<'a>,
    script: Script,
    patience: Duration,
    copies_made: u32,
    spared_changes: usize,
    /// The subject had written something invalid when the last step ended.
    was_invalid: bool,
    /// The subject wrote anything in the last step.
    has_written: bool,
    /// Moves that have been made, and are in no step yet.
    moves: Vec<Move>,
    refusal: Option<String>,
}

/// One kind of work: a sample, and what the subject did about it.
struct Model {
    object: Value,
    reading: Reading,
    copies: Vec<Value>,
    /// How far a copy gets.
    goal: Progress,
}

impl Supplier<'_> {
    pub(crate) async fn rehearse(&mut self, rehearsal: Rehearsal<'_>) -> Result<Rehearsed, Error> {
        let Rehearsal { models, patience, round } = rehearsal;
        let lesson = match round {
            Round::First { spared_changes } => {
                self.observer.activity.has_election = true;
                let script = Script { quiet: FIRST_QUIET, ..Script::default() };
                let (moves, refusal) = (Vec::new(), None);
                Search {
                    supplier: self,
                    script,
                    patience,
                    copies_made: 0,
                    spared_changes,
                    was_invalid: false,
                    has_written: false,
                    moves,
                    refusal,
                }
                .run(models)
                .await?
            }
            Round::Repeat(script) => self.repeat(script.clone(), patience, None).await?,
            Round::Thorough { script, .. } => {
                self.repeat(script.clone(), patience, Some(THOROUGH_QUIET)).await?
            }
        };
        Ok(lesson.map_or_else(|| self.unfit(), Rehearsed::Fit))
    }

    fn unfit(&self) -> Rehearsed {
        Rehearsed::Unfit(match &self.obstacle {
            Some(obstacle) => {
                format!("after {} s, {}", START_PATIENCE.as_secs(), obstacle.reason())
            }
            None => "with no faults, the subject never called the API server".into(),
        })
    }

    /// Keeps of the script what is true of this run too.
    async fn repeat(
        &mut self,
        mut script: Script,
        patience: Duration,
        least_quiet: Option<Duration>,
    ) -> Result<Option<Lesson>, Error> {
        self.prepare_for(&script).await?;
        let quiet = script.quiet.max(least_quiet.unwrap_or_default());
        for (index, step) in script.steps.iter_mut().enumerate() {
            let before = self.observer.mirror.snapshot().clone();
            if index > 0 {
                self.observer.activity.begin_stage();
                self.give(&step.moves).await?;
            }
            let known = least_quiet.is_none().then_some(&step.state);
            let wait = Wait { quiet, patience, goals: Some(&step.reached), known };
            let Some(again) = self.come_to_rest(&step.moves, wait).await? else { return Ok(None) };
            // To narrow by a run in which it did nothing would leave nothing to compare.
            if wait.misses_work(&again.reached) {
                return Ok(Some(Lesson::Ignores(UNSTEADY.into())));
            }
            step.state.narrow(&again.state);
            if least_quiet.is_none() {
                check_steady(&step.state)?;
            }
            step.find_deeds(&before);
        }
        script.loops.append(&mut self.observer.activity.loops);
        Ok(Some(match script.steps.last().is_some_and(|last| last.deeds.is_empty()) {
            true => Lesson::Ignores(UNSTEADY.into()),
            false => Lesson::Script(script),
        }))
    }
}

impl Search<'_, '_> {
    async fn run(mut self, samples: &[Value]) -> Result<Option<Lesson>, Error> {
        let samples = one_of_each_kind(samples);
        self.moves = samples.iter().cloned().map(Move::Place).collect();
        if !self.finish_step(None).await? {
            return Ok(None);
        }
        if samples.is_empty() {
            return Ok(Some(Lesson::Ignores("there is no work".into())));
        }
        if !self.supplier.observer.activity.has_called {
            return Ok(None);
        }
        let mut models = Vec::new();
        for object in samples {
            let reading = self.supplier.read(&object).await?;
            models.push(Model { object, goal: reading.progress(), reading, copies: Vec::new() });
        }
        if !self.try_copies(&mut models).await? && !self.try_in_place(&models).await? {
            let tried =
                models.iter().map(|it| format!("{} {}", it.object.kind(), it.object.name()));
            let tried = Vec::from_iter(tried).join(", ");
            return Ok(Some(Lesson::Ignores(self.refusal.unwrap_or(format!(
                "even with no faults, it wrote nothing about a copy of {tried}, or a change to it"
            )))));
        }
        self.sum_up(&models).await?;
        Ok(Some(Lesson::Script(self.script)))
    }

    /// Two copies of each kind. Then twice: one more is created, one is changed, and one is deleted.
    async fn try_copies(&mut self, models: &mut [Model]) -> Result<bool, Error> {
        let mut goals = Vec::new();
        for model in models.iter_mut() {
            for _ in 0..2 {
                goals.extend(self.copy(model).await.then_some(model.goal));
            }
        }
        let any_reacts = goals.iter().any(|goal| *goal > Progress::Ignored);
        self.finish_step(any_reacts.then_some(&goals)).await?;
        for model in models.iter_mut() {
            model.goal = match &model.copies[..] {
                [copy, _] => self.supplier.read(copy).await?.progress(),
                _ => Progress::Ignored,
            };
        }
        if models.iter().all(|model| model.goal == Progress::Ignored) {
            self.take_back_step();
            return Ok(false);
        }
        for _ in 0..2 {
            let mut goals = Vec::new();
            for model in models.iter_mut().filter(|model| model.goal > Progress::Ignored) {
                let Some(changed) = model.copies.last().cloned() else { continue };
                let deleted = model.copies.remove(0);
                goals.extend(self.copy(model).await.then_some(model.goal));
                goals.extend(self.change(&changed).await?.then_some(model.goal));
                goals.extend(self.try_move(Move::Delete(deleted)).await.then_some(Progress::Done));
            }
            self.finish_step(Some(&goals)).await?;
        }
        Ok(true)
    }

    /// For a subject that takes no second object of a kind. Each way must work twice, unlike a slow first pass.
    async fn try_in_place(&mut self, models: &[Model]) -> Result<bool, Error> {
        Ok((self.change_samples(models).await? && self.change_samples(models).await?)
            || (self.undo().await? && self.undo().await?))
    }

    async fn change_samples(&mut self, models: &[Model]) -> Result<bool, Error> {
        let mut is_changed = false;
        for model in models {
            is_changed |= self.change(&model.object).await?;
        }
        Ok(is_changed && self.keep_step_if_acted_on().await?)
    }

    /// Removes something that the subject has made. That is in no ledger, so it needs a local cluster.
    async fn undo(&mut self) -> Result<bool, Error> {
        let ledger = self.supplier.ledger;
        if ledger.run_id().is_some() {
            return Ok(false);
        }
        let mut made = Vec::new();
        for path in self.supplier.observer.activity.latest_made() {
            made.extend(ledger.client().get(&path).await?);
        }
        // The loss of what has an owner starts a reconcile. The rest may wait for a timer.
        let lost =
            made.into_iter().min_by_key(|it| it.items("/metadata/ownerReferences").is_empty());
        let Some(lost) = lost else { return Ok(false) };
        Ok(self.try_move(Move::Undo(lost)).await && self.keep_step_if_acted_on().await?)
    }

    async fn keep_step_if_acted_on(&mut self) -> Result<bool, Error> {
        self.finish_step(None).await?;
        // A change of Brownout's own can make several differences, as when it gives a port another number.
        let is_acted_on =
            self.has_written && self.script.steps.last().is_some_and(|step| !step.deeds.is_empty());
        if !is_acted_on {
            self.take_back_step();
        }
        Ok(is_acted_on)
    }

    async fn copy(&mut self, model: &mut Model) -> bool {
        let copy = Copy::of(&model.object, self.copies_made, &model.reading.outputs);
        self.copies_made += 1;
        let is_made = self.try_move(Move::Create(copy.clone())).await;
        model.copies.extend(is_made.then_some(copy.object));
        is_made
    }

    /// Makes the first change that the server accepts.
    async fn change(&mut self, object: &Value) -> Result<bool, Error> {
        let Some((_, live)) = self.supplier.find(object).await? else { return Ok(false) };
        let outputs = self.supplier.read(object).await?.outputs;
        let mirror = &mut self.supplier.observer.mirror;
        let made = mirror
            .snapshot()
            .originals()
            .filter(|(_, it)| outputs.contains(it.name()) && it.uid() != live.uid());
        let results = made.map(|(_, it)| it).chain([&live["status"]]).cloned().collect();
        let results = mirror.scope().unmarked(&results).to_string();
        let sizes = mirror.sizes(&live).await?;
        let mut patches = changes_to(&mirror.scope().unmarked(&live), &sizes, &results);
        // The last only annotates the object.
        patches.drain(..self.spared_changes.min(patches.len() - 1));
        for patch in patches {
            if self.try_move(Move::Change { object: object.clone(), patch }).await {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// One that the server refuses is left out.
    async fn try_move(&mut self, next: Move) -> bool {
        let made = self.supplier.make(&next).await;
        match &made {
            Ok(()) => self.moves.push(next),
            Err(error) => {
                let what = next.describe(self.supplier.observer.mirror.scope());
                self.refusal.get_or_insert(format!("{what}: {error}"));
            }
        }
        made.is_ok()
    }

    /// Waits for rest, and makes a step of the moves since the last. Returns whether the server took them.
    async fn finish_step(&mut self, goals: Option<&[Progress]>) -> Result<bool, Error> {
        let Self { supplier, script, patience, .. } = self;
        let before = supplier.observer.mirror.snapshot().clone();
        let wait = Wait { quiet: script.quiet, patience: *patience, goals, known: None };
        let rested = supplier.come_to_rest(&std::mem::take(&mut self.moves), wait).await?;
        let Some(mut step) = rested else { return Ok(false) };
        let is_invalid = supplier.observer.activity.has_written_invalid;
        let has_change = step.moves.iter().any(|it| matches!(it, Move::Change { .. }));
        script.has_harmful_change |= has_change && is_invalid && !self.was_invalid;
        (self.was_invalid, self.has_written) = (is_invalid, supplier.observer.activity.has_written);
        step.find_deeds(&before);
        script.steps.push(step);
        let activity = &mut supplier.observer.activity;
        script.has_election = activity.has_led;
        script.loops.clone_from(&activity.loops);
        script.lease_duration = activity.lease_duration;
        script.quiet =
            LONGEST_QUIET.min(activity.longest_pause_at_work.mul_f32(1.25) + QUIET_MARGIN);
        activity.begin_stage();
        Ok(true)
    }

    /// Moves that led to nothing go with the next step, since they are in the cluster all the same.
    fn take_back_step(&mut self) {
        self.moves = self.script.steps.pop().map(|Step { moves, .. }| moves).unwrap_or_default();
    }

    async fn sum_up(&mut self, models: &[Model]) -> Result<(), Error> {
        let has_copies = self.script.has_copies();
        let mut makes_objects = !has_copies;
        for Model { object, reading, copies, .. } in models {
            // What is made for a copy is told apart best.
            let of_copy = match copies.last().filter(|_| has_copies) {
                Some(copy) => Some(self.supplier.read(copy).await?),
                None => None,
            };
            let telling = of_copy.as_ref().unwrap_or(reading);
            makes_objects |= !telling.outputs.is_empty() || telling.progress() == Progress::Done;
            let effect = match (&reading.trouble, telling.effect()) {
                (Some(trouble), _) => Effect::ErrorCondition {
                    quote: trouble.quote.clone(),
                    objects: telling.outputs.len(),
                },
                (None, Effect::None | Effect::OnlyBookkeeping) if !has_copies => Effect::Upkeep,
                (None, effect) => effect,
            };
            let (kind, name) = (object.kind().into(), object.name().into());
            self.script.reactions.push(Reaction { kind, name, effect });
        }
        self.script.weakness = weakness_of(&self.script.reactions, makes_objects);
        Ok(())
    }
}

/// The first of each. Fixtures such as Secrets must not crowd the custom resources out.
pub(super) fn one_of_each_kind(samples: &[Value]) -> Vec<Value> {
    let mut kinds = BTreeSet::new();
    let firsts = samples.iter().filter(|it| kinds.insert((it.group(), it.kind())));
    let mut firsts = Vec::from_iter(firsts.cloned());
    firsts.sort_by_key(|it| !it.group().contains('.'));
    firsts.truncate(MOST_KINDS);
    firsts
}

fn weakness_of(reactions: &[Reaction], does_real_work: bool) -> Option<Weakness> {
    let troubled = reactions.iter().find_map(|Reaction { kind, name, effect }| match effect {
        Effect::ErrorCondition { quote, .. } => Some(Weakness::ErrorCondition {
            object: format!("{kind} {name}"),
            condition: quote.clone(),
            is_all: !does_real_work,
        }),
        _ => None,
    });
    troubled.or((!does_real_work).then_some(Weakness::OnlyBookkeeping))
}
