//! Verdicts for people and programs: on a terminal, and as JSON, JUnit, Markdown and HTML.

mod chart;
pub mod exploration;
mod files;
mod html;
mod junit;
mod markdown;
pub mod terminal;

pub use brownout_verdict::{Report, RunReport};
pub use files::{Format, ReportFiles};

/// The stored JSON report.
pub fn json(report: &Report) -> serde_json::Value {
    let runs = report.runs.iter().map(|run| RunReport { timeline: None, ..run.clone() }).collect();
    serde_json::json!(Report { runs, ..*report })
}

/// Says why a report is worse than its runs, if it is.
fn shortfall(report: &Report) -> Option<&'static str> {
    report
        .runs
        .iter()
        .all(|run| run.verdict < report.verdict)
        .then_some("Not every profile that was planned has run.")
}
