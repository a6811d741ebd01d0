//! Report files, and `brownout report`.

mod chart;
pub mod html;
mod junit;
mod markdown;

use std::path::Path;

use brownout_engine::verdict::{Report, RunReport};
use brownout_server::Error;

use crate::args::{self, Reports};
use crate::explore::Exploration;
use crate::{Status, files, output};

#[derive(Clone, Copy)]
enum Format {
    Json,
    Html,
    Junit,
    Markdown,
}

fn format_of(path: &Path) -> Result<Format, Error> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json") => Ok(Format::Json),
        Some("html" | "htm") => Ok(Format::Html),
        Some("xml") => Ok(Format::Junit),
        Some("md") => Ok(Format::Markdown),
        _ => Err(Error::invalid(
            format!("--report {}: unknown format", path.display()),
            "end the name with .html, .json, .xml (JUnit) or .md",
        )),
    }
}

fn json(report: &Report) -> serde_json::Value {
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

impl Reports {
    pub fn check(&self) -> Result<(), Error> {
        for path in &self.report {
            format_of(path)?;
            files::check_writable("--report", path)?;
        }
        Ok(())
    }

    fn write(&self, render: impl Fn(Format) -> String) -> Result<(), Error> {
        self.report.iter().try_for_each(|path| {
            files::write_whole(path, &render(format_of(path)?), true)
                .map_err(|error| files::unwritten(path, error))
        })
    }

    pub fn finish_exploration(&self, exploration: &Exploration) -> Result<Status, Error> {
        let report = exploration.report();
        self.write(|format| match format {
            Format::Json => {
                let mut json = json(&report);
                json["cases"] = exploration.cases();
                format!("{json:#}\n")
            }
            Format::Html => exploration.to_html(),
            Format::Junit => junit::cases(exploration.results()),
            Format::Markdown => format!(
                "# Brownout: {}\n\n{}",
                report.verdict,
                markdown::fenced(&exploration.to_text())
            ),
        })?;
        Ok(report.verdict.into())
    }

    /// Writes the files, and gives the exit code that goes with the report.
    pub fn finish(&self, report: &Report) -> Result<Status, Error> {
        self.write(|format| match format {
            Format::Json => format!("{:#}\n", json(report)),
            Format::Html => html::page(report),
            Format::Junit => junit::suites(report),
            Format::Markdown => markdown::page(report),
        })?;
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
    let report = match args.sources.as_slice() {
        [journal] if !journal.is_dir() => brownout_server::replay(journal)?,
        folders if folders.iter().all(|folder| folder.is_dir()) => {
            let exploration = Exploration::merge(folders)?;
            output::print(exploration.to_text());
            return args.reports.finish_exploration(&exploration);
        }
        _ => {
            return Err(Error::invalid(
                "only explorations can be merged",
                "name one journal, or only the --out folders of `explore`",
            ));
        }
    };
    if report.runs.is_empty() {
        output::note("The journal holds no run of a profile.");
    }
    report.runs.iter().for_each(output::verdict);
    print_overview(&report);
    args.reports.finish(&report)
}
