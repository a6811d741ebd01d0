//! Puts a typed verdict into words. Its sentences are held by the snapshots in `tests/snapshots`.

mod doubts;
mod expectations;
mod hints;
mod long_runs;
mod nearest;
mod notes;
mod record;
mod run;
mod work;

use brownout_verdict::{Progress, Wait};
pub(crate) use long_runs::clock;
pub use notes::{egress_notes, service_entries};
pub use record::record_summary;

/// What keeps a run going, to follow "waiting for". `None` once it is over.
pub fn waiting_for(progress: &Progress) -> Option<String> {
    Some(match progress.waiting_for.as_ref()? {
        Wait::LastWords => "the subject's last words".into(),
        Wait::TimeZero => "time zero".into(),
        Wait::RuleTrigger(rule) => format!("`{rule}` to be triggered"),
        Wait::RuleStart(rule) => format!("`{rule}` to start"),
        Wait::RuleHit(rule) => format!("`{rule}` to hit"),
        Wait::RuleEnd(rule) => format!("`{rule}` to end"),
        Wait::Step { index } => format!("step {}", index + 1),
        Wait::Expectation(reason) => expectations::reason(reason),
        Wait::Settle => "things to settle".into(),
        Wait::ShortestRun => "the run's duration".into(),
        Wait::Election => "the subject to win its Lease".into(),
        Wait::SecondLook => "the subject to repeat a call that the server turned down".into(),
    })
}

/// `text` after `lead`, or nothing if there is no text.
fn led_by(lead: &str, text: Option<impl std::fmt::Display>) -> String {
    text.map(|text| format!("{lead}{text}")).unwrap_or_default()
}
