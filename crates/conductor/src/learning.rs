//! Which rehearsals a profile needs, and what they have taught.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_base::Error;
use brownout_project::profiles::{self, Found};

use crate::conductor::{Conductor, Outcome, WorkPlan, conduct};
use crate::subject::{Plan, Purpose, Subject};
use crate::work::{Lesson, Origin, Reaction, Rehearsal, Rehearsed, Round, Shortfall, Wanted};

/// It lasts until the rehearsal is over or the subject is gone.
const REHEARSAL: &str = "{version: 1, name: rehearsal, settle: 1h, expect: [survives]}";
const FIRST: Round = Round::First { spared_changes: 0 };
/// After a change that the subject cannot carry out: the next two, and then none but an annotation.
const SPARED_CHANGES: [usize; 3] = [1, 2, usize::MAX];

/// A copy spares another conductor of the same subject its rehearsals.
#[derive(Clone, Default)]
pub struct Learned {
    /// By the work that was given, with how long its reaction was awaited.
    lessons: BTreeMap<Vec<Origin>, (Duration, Lesson)>,
    has_rehearsed: bool,
    /// Why the subject cannot work at all.
    pub(crate) unfit: Option<String>,
}

/// How a subject fares with no faults.
pub enum Tryout {
    /// Why it cannot start.
    Unfit(String),
    /// For the first object of each kind in the work. It is empty if the subject reacts to none.
    Fit(Vec<Reaction>),
}

impl<S: Subject> Conductor<S> {
    /// Makes all the rehearsals that these profiles need. Returns whether the subject can work.
    pub async fn rehearse_all(&mut self, profiles: &[Found]) -> Result<bool, Error> {
        for found in profiles {
            self.lesson_for(&self.wanted_by(found)).await?;
        }
        Ok(self.learned.unfit.is_none())
    }

    /// One run with no faults, on the run's own work.
    pub async fn try_out(&mut self) -> Result<Tryout, Error> {
        let lesson = self.rehearse(&Wanted::of_run(), FIRST).await?;
        Ok(match (self.learned.unfit.take(), lesson) {
            (Some(reason), _) => Tryout::Unfit(reason),
            (None, Lesson::Script(script)) => Tryout::Fit(script.reactions),
            (None, _) => Tryout::Fit(Vec::new()),
        })
    }

    pub(crate) fn wanted_by(&self, found: &Found) -> Wanted {
        self.options.work.wanted_by(found.loaded.profile(), self.options.job)
    }

    /// There is none for a profile that can be given no work.
    pub(crate) async fn lesson_for(&mut self, wanted: &Wanted) -> Result<Option<Lesson>, Error> {
        let has_work = !wanted.expectations.is_empty();
        if self.options.no_control || self.learned.unfit.is_some() {
            return Ok(has_work.then_some(Lesson::Assumed));
        }
        if !has_work {
            if self.options.always_rehearses && !self.learned.has_rehearsed {
                self.rehearse(wanted, FIRST).await?;
            }
            return Ok(None);
        }
        match self.learned.lessons.get(&wanted.origins) {
            Some((waited, Lesson::Ignores(_))) if *waited < wanted.patience => {}
            Some((_, known)) => return Ok(Some(known.clone())),
            None => {}
        }
        let mut lesson = self.rehearse(wanted, FIRST).await?;
        for spared_changes in SPARED_CHANGES {
            if matches!(&lesson, Lesson::Script(script) if script.has_harmful_change) {
                lesson = self.rehearse(wanted, Round::First { spared_changes }).await?;
            }
        }
        if let Lesson::Script(script) = &mut lesson {
            script.ignored.clone_from(&self.options.ignored);
            lesson = self.rehearse(wanted, Round::Repeat(script)).await?;
        }
        self.learned.lessons.insert(wanted.origins.clone(), (wanted.patience, lesson.clone()));
        Ok(Some(lesson))
    }

    /// Two rehearsals can agree by chance. Returns whether a third shows that the work is as it should be.
    pub(crate) async fn is_excused(
        &mut self,
        wanted: &Wanted,
        shortfall: &Shortfall,
        is_renamed: bool,
    ) -> Result<bool, Error> {
        let Some((_, Lesson::Script(script))) = self.learned.lessons.get(&wanted.origins).cloned()
        else {
            return Ok(false);
        };
        let lesson = self.rehearse(wanted, Round::Thorough { script: &script, is_renamed }).await?;
        // One that a fault has left unable to start again is not excused by that.
        self.learned.unfit = None;
        let Lesson::Script(narrowed) = &lesson else { return Ok(false) };
        let is_excused = narrowed.excuses(shortfall);
        self.learned.lessons.insert(wanted.origins.clone(), (wanted.patience, lesson));
        Ok(is_excused)
    }

    async fn rehearse(&mut self, wanted: &Wanted, round: Round<'_>) -> Result<Lesson, Error> {
        let Self { subject, options, learned } = self;
        options.updates.note(match round {
            Round::First { spared_changes: 0 } => "trying the subject with no faults first",
            Round::First { .. } => {
                "the server refused what it made of a change to its work, so trying another"
            }
            Round::Repeat(_) => "once more, to learn what differs by chance",
            Round::Thorough { .. } => {
                "trying the subject with no faults again, to be sure of the difference"
            }
        });
        let found = profiles::load_text("rehearsal", REHEARSAL, &BTreeMap::new())?;
        let is_renamed = matches!(round, Round::Thorough { is_renamed: true, .. });
        let plan =
            Plan { found, purpose: Purpose::Rehearsal, timeout: None, is_fast: false, is_renamed };
        let models = options.work.models(&wanted.origins);
        let rehearsal = Rehearsal { models: &models, patience: wanted.patience, round };
        let mut rehearsed = None;
        let work = WorkPlan::Rehearse(rehearsal, &mut rehearsed);
        let Outcome { report, error, .. } = Box::pin(conduct(subject, options, &plan, work)).await;
        error.map_or(Ok(()), Err)?;
        learned.has_rehearsed = true;
        learned.unfit = report.filter(|report| report.subject_broken).map(|report| report.summary);
        match rehearsed {
            Some(Rehearsed::Fit(lesson)) => return Ok(lesson),
            Some(Rehearsed::Unfit(reason)) => _ = learned.unfit.get_or_insert(reason),
            None => {}
        }
        Ok(Lesson::Ignores("with no faults, it ended before it had done its work".into()))
    }
}
