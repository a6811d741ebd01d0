//! Report files, and `brownout report`.

mod chart;
mod html;
mod junit;
mod markdown;

use std::path::Path;

use brownout_engine::verdict::{Report, RunReport};
use brownout_server::Error;

use crate::args::{self, Reports};
use crate::{Status, files, output};

fn renderer(path: &Path) -> Result<fn(&Report) -> String, Error> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json") => Ok(json),
        Some("html" | "htm") => Ok(html::page),
        Some("xml") => Ok(junit::suites),
        Some("md") => Ok(markdown::page),
        _ => Err(Error::invalid(
            format!("--report {}: unknown format", path.display()),
            "end the name with .html, .json, .xml (JUnit) or .md",
        )),
    }
}

fn json(report: &Report) -> String {
    let runs = report.runs.iter().map(|run| RunReport { timeline: None, ..run.clone() }).collect();
    format!("{:#}\n", serde_json::json!(Report { runs, ..*report }))
}

/// Says why a report is worse than its runs, if it is.
fn shortfall(report: &Report) -> Option<&'static str> {
    report
        .runs
        .iter()
        .all(|run| run.verdict < report.verdict)
        .then_some("Not every profile that was planned has run.")
}

impl Reports {
    pub fn check(&self) -> Result<(), Error> {
        for path in &self.report {
            renderer(path)?;
            files::check_writable("--report", path)?;
        }
        Ok(())
    }

    /// Writes the files, and gives the exit code that goes with the report.
    pub fn finish(&self, report: &Report) -> Result<Status, Error> {
        for path in &self.report {
            let written = files::write_whole(path, &renderer(path)?(report), true);
            written.map_err(|error| {
                Error::environment(
                    format!("cannot write {}: {error}", path.display()),
                    "make room on the disk",
                )
            })?;
        }
        Ok(if report.runs.iter().any(|run| run.subject_broken) {
            Status::Environment
        } else {
            report.verdict.into()
        })
    }
}

/// One line for each of several runs, and the verdict on them all.
pub fn print_overview(report: &Report) {
    if report.runs.len() > 1 {
        let rows = report
            .runs
            .iter()
            .map(|run| [run.title(), run.verdict.to_string(), run.summary.clone()]);
        let rows: Vec<_> =
            [["PROFILE", "VERDICT", "CAUSE"].map(String::from)].into_iter().chain(rows).collect();
        output::print(format!(
            "{}\n\n{} overall",
            output::table(&rows),
            output::paint(report.verdict, report.verdict.to_string())
        ));
    }
    shortfall(report).filter(|_| !report.runs.is_empty()).map(output::print);
}

pub fn replay(args: &args::Report) -> Result<Status, Error> {
    args.reports.check()?;
    let report = brownout_server::replay(&args.journal)?;
    if report.runs.is_empty() {
        output::note("The journal holds no run of a profile.");
    }
    report.runs.iter().for_each(output::verdict);
    print_overview(&report);
    args.reports.finish(&report)
}
