//! Every sentence that a user reads about a run: on a terminal, and as JSON, JUnit, SARIF, Markdown and HTML.

mod chart;
pub mod exploration;
mod files;
mod html;
mod junit;
mod markdown;
mod replay;
mod sarif;
mod stored;
mod text;
mod wording;

pub use files::{Format, ReportFiles};
pub use replay::replay;
pub use stored::{
    Evidence, ExpectationReport, FaultReport, ProgramReport, Report, RunReport, json,
};
pub use wording::{egress_notes, record_summary, service_entries, waiting_for};
