//! The files of `--report`.

use std::path::{Path, PathBuf};

use brownout_base::Error;
use brownout_host::files;

use crate::stored::Report;
use crate::{html, json, junit, markdown, sarif};

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Html,
    Junit,
    Markdown,
    Sarif,
}

fn format_of(path: &Path) -> Result<Format, Error> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("sarif") => Ok(Format::Sarif),
        Some("json") => Ok(Format::Json),
        Some("html" | "htm") => Ok(Format::Html),
        Some("xml") => Ok(Format::Junit),
        Some("md") => Ok(Format::Markdown),
        _ => Err(Error::invalid(
            format!("--report {}: unknown format", path.display()),
            "end the name with .html, .json, .xml (JUnit), .sarif or .md",
        )),
    }
}

/// Files that are known to be writable, and of a known format.
#[derive(Default)]
pub struct ReportFiles(Vec<(PathBuf, Format)>);

impl ReportFiles {
    pub fn new(paths: &[PathBuf]) -> Result<Self, Error> {
        let checked = |path: &PathBuf| {
            let format = format_of(path)?;
            files::check_writable("--report", path).map(|()| (path.clone(), format))
        };
        paths.iter().map(checked).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn write(&self, report: &Report) -> Result<(), Error> {
        self.write_with(|format| match format {
            Format::Json => format!("{:#}\n", json(report)),
            Format::Html => html::page(report),
            Format::Junit => junit::suites(report),
            Format::Markdown => markdown::page(report),
            Format::Sarif => sarif::of_runs(report),
        })
    }

    /// One that cannot be written does not keep the others from it.
    pub fn write_with(&self, render: impl Fn(Format) -> String) -> Result<(), Error> {
        let write = |(path, format): &(PathBuf, Format)| {
            files::write_whole(path, render(*format), true)
                .map_err(|error| files::unwritten(path, error))
        };
        let failures = self.0.iter().map(write).filter_map(Result::err);
        let in_one = |all: Error, next: Error| {
            Error::environment(
                format!("{}; {}", all.cause(), next.cause()),
                next.help().unwrap_or_default(),
            )
        };
        failures.reduce(in_one).map_or(Ok(()), Err)
    }
}
