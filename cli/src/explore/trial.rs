//! Tries one case, and confirms and shrinks it if it fails.

use std::path::Path;
use std::time::Duration;

use brownout_engine::verdict::{RunReport, Verdict};
use brownout_profiles::Profile;
use brownout_server::Error;
use serde_json::{Value, json};

use super::cases::{Case, Family, RULE};
use super::record::{Failure, Outcome};
use super::runner::Runner;
use crate::state::DIFFERENCE;

const END_STATE: &str = "endState";
/// Beyond the clean run's own time, for a first try. Only what fails then gets all of `--within`.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
const RACE_TRIES: usize = 4;
const HOLD: Duration = Duration::from_secs(2);

pub(super) struct Trials<'a> {
    pub runner: &'a Runner<'a>,
    pub base: &'a Profile,
    pub end_state: Option<&'a Path>,
    pub busy: Duration,
}

fn span(duration: Duration) -> String {
    format!("{}s", duration.as_secs_f64().ceil())
}

impl Trials<'_> {
    fn profile(&self, case: &Case, within: Duration) -> Value {
        let mut profile = json!({"version": 1, "name": case.name(), "description": case.title(), "params": self.base.params, "steps": self.base.steps, "faults": case.rules});
        let mut expect: Vec<_> = self.base.expect.as_ref().map_or_else(
            || vec![json!("survives"), json!("noPanic")],
            |given| given.iter().map(|e| json!(e)).collect(),
        );
        let end_state = self.end_state.filter(|_| case.family != Family::Patch);
        // After a failed write, a sound subject may find that it has nothing left to send.
        let must_go_on = match case.family {
            Family::Patch | Family::LoseResponse => false,
            _ => !case.is_write || end_state.is_none(),
        };
        if self.base.expect.is_none() && must_go_on {
            expect.push(json!({"recovers": {"within": span(within)}}));
        }
        if case.family == Family::Patch {
            expect.retain(|e| *e != "recovers" && e.get("recovers").is_none());
            profile["duration"] = span(self.busy + 2 * HOLD).into();
        }
        // A subject that starts again needs its whole start-up time to do damage.
        let hold = if case.family == Family::Restart { HOLD + self.busy } else { HOLD };
        if case.family == Family::Restart {
            let restart = json!({"restart": true, "from": format!("{RULE}.hit"), "after": "500ms"});
            profile["steps"] =
                self.base.steps.iter().map(|step| json!(step)).chain([restart]).collect();
        }
        if let Some(path) = end_state {
            profile["params"][END_STATE] = path.display().to_string().into();
            let command =
                format!("\"$BROWNOUT_BIN\" state check \"${END_STATE}\" --hold {}", span(hold));
            expect.push(json!({"converges": {"name": END_STATE, "command": command, "within": span(within + hold)}}));
        }
        (profile["expect"], profile["settle"]) = (expect.into(), span(HOLD).into());
        profile
            .as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|_, value| *value != json!([]) && *value != json!({})));
        profile
    }

    async fn run(&self, profile: &Value, within: Duration) -> Result<RunReport, Error> {
        // A call that never comes would otherwise be awaited for minutes. The user's own expectations may need them.
        let timeout =
            self.base.expect.is_none().then(|| within + 3 * self.busy + 3 * FIRST_PATIENCE);
        Ok(self.runner.run(profile, timeout.filter(|_| self.base.steps.is_empty())).await?.report)
    }

    pub async fn decide(&self, case: &Case) -> Result<Outcome, Error> {
        let within = self.runner.args.within;
        let short = within.min(FIRST_PATIENCE + 2 * self.busy);
        let first = self.run(&self.profile(case, short), short).await?;
        if first.verdict == Verdict::Pass {
            return Ok(Outcome::Passed);
        }
        let profile = self.profile(case, within);
        let second = self.run(&profile, within).await?;
        let was_only_slow = !is_crash(&first) && second.seconds > short.as_secs_f64();
        // A crash that comes after the first try's patience has run out needs a witness of its own.
        let mut is_repeated = second.verdict == Verdict::Fail
            && (failed(&first) == failed(&second)
                || failed(&self.run(&profile, within).await?) == failed(&second));
        // A refusal also hits whichever calls come next, which is often a race in the subject.
        if case.family == Family::Refuse && !case.is_write && !is_crash(&second) {
            let brief = self.profile(case, short);
            for _ in 0..RACE_TRIES {
                is_repeated =
                    is_repeated && self.run(&brief, short).await?.verdict == Verdict::Fail;
            }
        }
        Ok(match (first.verdict, second.verdict) {
            _ if is_repeated => Outcome::Found(Box::new(self.shrink(case, profile, second).await?)),
            (Verdict::Inconclusive, Verdict::Pass) => Outcome::Passed,
            (_, Verdict::Pass) if was_only_slow => Outcome::Passed,
            (Verdict::Fail, _) => Outcome::Flaky { detail: summary(&first) },
            (_, Verdict::Fail) => Outcome::Flaky { detail: summary(&second) },
            _ => Outcome::Inconclusive { detail: second.summary },
        })
    }

    /// Only a crash is shrunk by trial: with fewer steps, the end state would differ anyway.
    async fn shrink(
        &self,
        case: &Case,
        mut profile: Value,
        mut report: RunReport,
    ) -> Result<Failure, Error> {
        if is_crash(&report) {
            profile["expect"] = self.base.expect.as_ref().map_or_else(
                || json!(["survives", "noPanic"]),
                |given| {
                    given
                        .iter()
                        .filter(|e| ["survives", "succeeds", "noPanic"].contains(&e.kind()))
                        .map(|e| json!(e))
                        .collect()
                },
            );
            profile["settle"] =
                span(Duration::from_secs_f64(report.seconds) + FIRST_PATIENCE).into();
            profile["params"]
                .as_object_mut()
                .into_iter()
                .for_each(|params| _ = params.shift_remove(END_STATE));
            profile
                .as_object_mut()
                .into_iter()
                .for_each(|keys| keys.retain(|_, value| !value.is_null() && *value != json!({})));
            let parts = (0..self.base.steps.len())
                .rev()
                .map(|index| ("steps", index))
                .chain((case.rules.len() > 1).then_some(("faults", 1)));
            for (key, index) in parts {
                let mut smaller = profile.clone();
                smaller[key].as_array_mut().into_iter().for_each(|items| _ = items.remove(index));
                let again = self
                    .runner
                    .run(
                        &smaller,
                        Some(Duration::from_secs_f64(report.seconds) + 2 * FIRST_PATIENCE),
                    )
                    .await?
                    .report;
                if failed(&again) == failed(&report) {
                    (profile, report) = (smaller, again);
                }
            }
        }
        report.summary = summary(&report);
        Ok(Failure { cause: cause(case, &report), profile, report })
    }
}

/// The command that compares end states is Brownout's own, and means nothing to the reader.
fn summary(report: &RunReport) -> String {
    match report.summary.split_once(DIFFERENCE) {
        Some((_, difference)) => format!("{END_STATE}: {DIFFERENCE}{difference}"),
        None => report.summary.clone(),
    }
}

/// The first expectation that failed, by its place in the profile, and what it said.
fn failure(report: &RunReport) -> Option<(&str, &str)> {
    report
        .expectations
        .iter()
        .find(|e| e.verdict == Verdict::Fail)
        .map(|e| (e.name.as_str(), e.detail.as_str()))
}

/// Which of two time limits runs out first is chance, so they count as one.
fn failed(report: &RunReport) -> Option<&str> {
    failure(report).map(|(name, _)| if is_crash(report) { name } else { "stuck" })
}

fn is_crash(report: &RunReport) -> bool {
    failure(report).is_some_and(|(name, _)| ["survives", "succeeds", "noPanic"].contains(&name))
}

/// Failures with the same text here are one finding.
fn cause(case: &Case, report: &RunReport) -> String {
    let (name, detail) = failure(report).unwrap_or_default();
    match detail.split_once(DIFFERENCE) {
        _ if is_crash(report) => format!("{}: {name}", case.call),
        // A client that lacks a timeout lacks it on dozens of calls.
        _ if case.family == Family::Hang => {
            format!("{}: no timeout", report.faults.first().map_or("", |fault| &fault.target))
        }
        Some((_, difference)) => format!("{}: {difference}", case.call),
        None => format!("{}: {name}", case.call),
    }
}
