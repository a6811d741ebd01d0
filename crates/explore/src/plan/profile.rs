//! The profiles of an exploration. Each is an ordinary one, which `brownout run` takes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use brownout_profiles::{Expectation, Profile, Protocol, Stage, StageAction, TimeSpan};
use brownout_report::exploration::Vocabulary;
use serde_json::{Value, json};

use super::life::DELETE;
use super::rules::{self, STALE_STAGE, verbatim, without_empty_keys};
use super::{Aim, Case, Family, hand_over};

/// A first try gives up on a subject that has done nothing for this long.
pub(crate) const IDLE: Duration = Duration::from_secs(4);
/// A first try's time for a stage, beyond what clean runs need.
const BRIEF_MARGIN: Duration = Duration::from_secs(10);
/// How long a subject is watched once all seems well, where no end state says more.
const HOLD: Duration = Duration::from_secs(2);
/// Client libraries read a token file again after this long.
const TOKEN_CACHE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Manner {
    /// It ends at the first sign of a failure, which is then only a suspicion.
    Brief,
    /// It gives the subject all of `--within`.
    Patient,
}

#[derive(Clone)]
pub(crate) struct Profiles {
    /// The user's `steps`, `expect` and `settle`.
    pub base: Profile,
    /// Empty where end states are not compared.
    pub life: Vec<Stage>,
    /// Then the end state cannot show that the subject still works.
    pub only_reads: bool,
    pub end_states: PathBuf,
    pub within: Duration,
    /// The longest that a stage keeps a clean run busy.
    pub busy: Duration,
    pub vocabulary: Vocabulary,
    /// Those of `rests` and `steady` that clean runs meet.
    pub habits: Vec<String>,
}

fn span(duration: Duration) -> TimeSpan {
    TimeSpan(Duration::from_millis(duration.as_millis() as u64))
}

impl Profiles {
    pub fn patience(&self, manner: Manner) -> Duration {
        match manner {
            Manner::Brief => self.within.min(BRIEF_MARGIN + 2 * self.busy),
            Manner::Patient => self.within,
        }
    }

    /// Whether a first try already gives the subject all of its time.
    pub fn is_always_patient(&self) -> bool {
        self.within <= IDLE
    }

    /// Without stages, a call that never comes would be awaited for minutes. The user's own keys may need them.
    pub fn timeout(&self, case: &Case, manner: Manner) -> Option<Duration> {
        let is_plain =
            self.life.is_empty() && self.base.expect.is_none() && self.base.steps.is_empty();
        (is_plain && case.fault.family != Family::HandOver)
            .then(|| self.patience(manner) + self.base.settle() + 2 * BRIEF_MARGIN)
    }

    /// A clean run. With stages, it writes their end states to `file` once each has rested for `quiet`.
    pub fn recording(&self, file: &Path, quiet: Duration) -> Value {
        let mut profile =
            self.clean_run(json!({"file": path(file), "record": true, "idle": span(quiet)}));
        // It cannot fail with no fault, and has each flip recorded.
        profile["expect"]
            .as_array_mut()
            .into_iter()
            .for_each(|all| all.push(json!({"steady": {"optional": true}})));
        if self.life.is_empty() {
            profile["settle"] = json!(span(quiet));
        }
        profile
    }

    /// A clean run that is compared as a case would be.
    pub fn clean_check(&self) -> Value {
        self.clean_run(json!({"file": path(&self.end_states), "idle": span(self.base.settle())}))
    }

    fn clean_run(&self, end_state: Value) -> Value {
        // With no fault, only these can be decided.
        let decidable = ["survives", "succeeds", "noPanic", "converges", "never", "holds"];
        let given =
            self.base.expectations(false).into_iter().filter(|it| decidable.contains(&it.kind()));
        let mut expect: Vec<_> = given.map(|expectation| json!(expectation)).collect();
        if expect.is_empty() {
            expect.push("survives".into());
        }
        expect.extend((!self.life.is_empty()).then(|| json!({"endState": end_state})));
        without_empty_keys(json!({
            "name": "clean-run",
            "params": self.base.params,
            "steps": self.base.steps,
            "stages": written(&self.life),
            "expect": expect,
            "settle": "0s",
        }))
    }

    pub fn case(&self, case: &Case, manner: Manner) -> Value {
        let stages = self.stages(case);
        let rereads_token = case.fault.family == Family::ExpireToken && manner == Manner::Patient;
        let grace = if rereads_token { TOKEN_CACHE } else { Duration::ZERO };
        let within = span(self.patience(manner) + grace);
        let mut expect: Vec<_> = match &self.base.expect {
            // Clients cache a token for longer than a Lease lasts. A kubelet renews it well ahead.
            None if case.fault.family == Family::ExpireToken => {
                vec![json!({"survives": {"allow": ["lostLeadership"]}}), "noPanic".into()]
            }
            None => vec!["survives".into(), "noPanic".into()],
            Some(given) => {
                let is_endless = case.fault.family == Family::Patch;
                let suits =
                    |it: &&Expectation| !is_endless || !matches!(it, Expectation::Recovers(_));
                given.iter().filter(suits).map(|expectation| json!(expectation)).collect()
            }
        };
        if let Aim::Leader { lease_seconds, .. } = case.aim {
            // A leader that is cut off may exit, and comes back as a standby.
            let replaced = ["survives", "recovers", "stepsDown"];
            expect.retain(|it| replaced.iter().all(|kind| it != kind && it.get(kind).is_none()));
            expect.extend(hand_over::expectations(lease_seconds));
        }
        let must_go_on =
            self.base.expect.is_none() && must_go_on(case, !stages.is_empty() && !self.only_reads);
        expect.extend(must_go_on.then(|| json!({"recovers": {"within": within}})));
        let has_habit =
            |kind: &str| self.base.expect.is_none() && self.habits.iter().any(|it| it == kind);
        expect.extend(has_habit("rests").then(|| "rests".into()));
        // A service's error is news about the work, and work that lacks a field may rightly be unhealthy.
        let is_on_cluster =
            matches!(&case.aim, Aim::Call { call, .. } if call.protocol == Protocol::Kubernetes);
        expect.extend(
            (has_habit("steady") && is_on_cluster)
                .then(|| json!({"steady": {"optional": true, "within": within}})),
        );
        let lasts = case.fault.family == Family::Errors;
        expect.extend(lasts.then(|| json!({"backsOff": {"target": case.target()}})));
        if !stages.is_empty() {
            let idle = (manner == Manner::Brief).then_some(span(IDLE));
            let options = json!({"file": path(&self.end_states), "within": within, "idle": idle});
            expect.push(json!({"endState": without_empty_keys(options)}));
        }
        let steps = self.base.steps.iter().map(|step| json!(step)).chain(rules::step(case));
        without_empty_keys(json!({
            "version": 1,
            "name": case.name(),
            "description": case.title(),
            "params": self.base.params,
            "steps": steps.collect::<Vec<_>>(),
            "stages": written(&stages),
            "faults": rules::rules(case, &stages),
            "expect": expect,
            "settle": span(if must_go_on || stages.is_empty() { HOLD } else { Duration::ZERO }),
            "duration": (case.fault.family == Family::Patch).then(|| span(self.busy + 2 * HOLD)),
        }))
    }

    /// The life up to the fault, and what shows whether the subject still works.
    fn stages(&self, case: &Case) -> Vec<Stage> {
        let through = |last: Option<&String>, more: usize| {
            let index = self.life.iter().position(|stage| Some(&stage.name) == last);
            self.life
                .iter()
                .take(index.map_or(0, |index| index + 1 + more))
                .cloned()
                .collect::<Vec<_>>()
        };
        let caught_up = Stage::new("caught-up", None);
        match &case.aim {
            Aim::Call { stage, .. } | Aim::AfterWrite { stage, .. } | Aim::Leader { stage, .. } => {
                through(Some(stage), 1)
            }
            Aim::Abandoned { .. } => {
                let ends = self
                    .life
                    .iter()
                    .enumerate()
                    .filter(|(index, it)| *index == 0 || it.name == DELETE);
                ends.map(|(_, it)| Stage { compare: false, ..it.clone() })
                    .chain([caught_up])
                    .collect()
            }
            Aim::Watches { stages: silent, .. } => {
                let passed_over =
                    |stage: Stage| Stage { compare: !silent.contains(&stage.name), ..stage };
                through(silent.last(), 0).into_iter().map(passed_over).chain([caught_up]).collect()
            }
            Aim::Events { .. } => through(self.life.first().map(|stage| &stage.name), 1),
            Aim::Past { after, .. } => {
                let stale = Stage {
                    compare: false,
                    ..Stage::new(STALE_STAGE, Some(StageAction::Crash {}))
                };
                [through(Some(after), 0), vec![stale, caught_up]].concat()
            }
            // Without the field, the subject rightly makes something else.
            Aim::Field { .. } | Aim::Rules(_) => Vec::new(),
        }
    }
}

/// Whether a sound subject must call again. It may find that it has nothing left to send.
fn must_go_on(case: &Case, has_end_state: bool) -> bool {
    match &case.aim {
        _ if case.fault.family == Family::LoseResponse => false,
        Aim::Call { call, .. } => !has_end_state || matches!(call.verb.as_str(), "list" | "watch"),
        _ => false,
    }
}

fn path(file: &Path) -> String {
    verbatim(&file.display().to_string())
}

fn written(stages: &[Stage]) -> Vec<Value> {
    let stage = |stage: &Stage| {
        let mut stage = stage.clone();
        if let Some(StageAction::Apply { path }) = &mut stage.action {
            *path = verbatim(path);
        }
        json!(stage)
    };
    stages.iter().map(stage).collect()
}

/// A crash's profile without one of its steps, or without its outage.
pub(crate) fn smaller_profiles(profile: &Value) -> Vec<Value> {
    let count = |key: &str| profile[key].as_array().map_or(0, Vec::len);
    let steps = (0..count("steps")).rev().map(|index| ("steps", index));
    let without = |(key, index): (&str, usize)| {
        let mut smaller = profile.clone();
        smaller[key].as_array_mut().map(|items| items.remove(index));
        without_empty_keys(smaller)
    };
    steps.chain((count("faults") > 1).then_some(("faults", 1))).map(without).collect()
}
