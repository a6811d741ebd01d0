//! The fast clock is never the cause of a verdict: what does not pass on it is confirmed.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_journal::ClockUse;
use brownout_project::profiles;
use brownout_report::RunReport;
use brownout_verdict::Verdict;
use serde_json::json;

use crate::conductor::{Conductor, Outcome};
use crate::subject::{Plan, Purpose, Subject};

/// A shorter run is made again in real time.
const CONFIRMED_UP_TO: Duration = Duration::from_secs(120);
/// So is one up to this long, if a run with no faults cannot vouch for the clock.
const LONGEST_IN_REAL_TIME: Duration = Duration::from_secs(20 * 60);

pub(crate) fn needs_real_time(report: &RunReport) -> bool {
    let was_fast = matches!(report.clock, Some(ClockUse::Fast { .. }));
    was_fast && report.verdict != Verdict::Pass && report.seconds < CONFIRMED_UP_TO.as_secs_f64()
}

impl<S: Subject> Conductor<S> {
    pub(crate) async fn run_fast(&mut self, plan: &Plan) -> Outcome {
        let outcome = Box::pin(self.run_as_planned(&Plan { is_fast: true, ..plan.clone() })).await;
        let goes_on = outcome.error.is_none() && !self.options.stop.is_cancelled();
        let Some(report) = outcome.report.as_ref().filter(|_| goes_on) else { return outcome };
        if needs_real_time(report) {
            return self.run_again_in_real_time(plan).await;
        }
        if report.verdict != Verdict::Fail || !matches!(report.clock, Some(ClockUse::Fast { .. })) {
            return outcome;
        }
        self.options
            .updates
            .note("it failed on the fast clock, so it runs on that with no faults too");
        let clean = self.run_clean(plan, report.seconds).await;
        let may_take_real_time =
            report.seconds < LONGEST_IN_REAL_TIME.as_secs_f64() && clean.error.is_none();
        let reason = match &clean.report {
            Some(clean) if clean.verdict == Verdict::Pass => return outcome,
            Some(_) if may_take_real_time && !self.options.stop.is_cancelled() => {
                return self.run_again_in_real_time(plan).await;
            }
            Some(clean) => clean.summary.clone(),
            None => "the run was not made".into(),
        };
        let report = self.subject.amend_last(ClockUse::Unconfirmed { reason });
        Outcome { report, error: clean.error, ..outcome }
    }

    async fn run_again_in_real_time(&mut self, plan: &Plan) -> Outcome {
        self.options
            .updates
            .note("it did not pass on the fast clock, so it runs again in real time");
        self.subject.amend_last(ClockUse::Superseded);
        Box::pin(self.run_as_planned(plan)).await
    }

    /// Its rule hits nothing, and only has work given before and after that time.
    async fn run_clean(&mut self, plan: &Plan, seconds: f64) -> Outcome {
        let original = plan.found.loaded.profile();
        let rules = original.faults.iter().take(1).map(|rule| {
            json!({"target": rule.target, "inject": "reset", "match": {"client": "192.0.2.1"}, "for": format!("{seconds:.0}s"), "optional": true})
        });
        let expect = json!(["survives", "noPanic", "rests", {"reconciles": {"optional": true}}]);
        // What ends by itself cannot be asked to last.
        let profile = match self.options.job
            || original.expects("fails")
            || original.expects("succeeds")
        {
            true => json!({"expect": ["noPanic"]}),
            false => {
                json!({"faults": Vec::from_iter(rules), "expect": expect, "duration": format!("{seconds:.0}s")})
            }
        };
        match profiles::load_text("clean-run", &profile.to_string(), &BTreeMap::new()) {
            Ok(found) => {
                Box::pin(self.run_as_planned(&Plan {
                    found,
                    purpose: Purpose::Rehearsal,
                    timeout: None,
                    is_fast: true,
                    is_renamed: false,
                }))
                .await
            }
            Err(error) => error.into(),
        }
    }
}
