//! Report files, and `brownout report`.

use brownout_engine::verdict::Report;
use brownout_server::Error;

use crate::args::{self, Reports};
use crate::{Status, files, output};

impl Reports {
    pub fn check(&self) -> Result<(), Error> {
        for path in &self.report {
            if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
                return Err(Error::invalid(
                    format!("--report {}: unknown format", path.display()),
                    "end the name with .json",
                ));
            }
            files::check_writable("--report", path)?;
        }
        Ok(())
    }

    /// Writes the files, and gives the exit code that goes with the report.
    pub fn finish(&self, report: &Report) -> Result<Status, Error> {
        for path in &self.report {
            let written = serde_json::to_string_pretty(report)
                .map_err(Into::into)
                .and_then(|json| files::write_whole(path, &(json + "\n"), true));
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
        let rows: Vec<_> = report
            .runs
            .iter()
            .map(|run| [run.verdict.to_string(), run.title(), run.summary.clone()])
            .collect();
        output::print(format!(
            "{}\n\n{} overall",
            output::table(&rows),
            output::paint(report.verdict, report.verdict.to_string())
        ));
    }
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
