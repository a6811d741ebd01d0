//! One page with no script and no outside file. Every verdict has a word and a sign, so it needs no colour.

use askama::Template;
use askama::filters::Escaper;
use brownout_base::printable;
use brownout_journal::ClockUse;
use brownout_verdict::Verdict;

use crate::chart::{self, Chart};
use crate::stored::{Report, RunReport};

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    shortfall: Option<&'static str>,
    sections: Vec<Section<'a>>,
}

impl Page<'_> {
    fn passed(&self) -> usize {
        self.report.runs.iter().filter(|run| run.verdict == Verdict::Pass).count()
    }
}

/// One run.
#[derive(Template)]
#[template(path = "run.html")]
pub struct Section<'a> {
    pub index: usize,
    pub run: &'a RunReport,
    /// Of its heading.
    pub level: u8,
}

impl Section<'_> {
    fn lanes(&self) -> Option<Chart> {
        Some(chart::lanes(self.run, self.run.timeline.as_ref()?))
    }

    fn levels(&self) -> Option<Chart> {
        chart::levels(self.run, self.run.timeline.as_ref()?)
    }

    /// The notes tell of the fast one.
    fn real_clock(&self) -> Option<String> {
        self.run
            .clock
            .as_ref()
            .filter(|it| matches!(it, ClockUse::Real { .. }))
            .map(crate::wording::clock)
    }

    fn gaps(&self) -> Option<Chart> {
        let timeline = self.run.timeline.as_ref().filter(|timeline| !timeline.retries.is_empty());
        Some(chart::gaps(self.run, timeline?))
    }
}

pub fn page(report: &Report) -> String {
    let shortfall = report.shortfall();
    let level = if report.runs.len() == 1 && shortfall.is_none() { 1 } else { 2 };
    let sections =
        report.runs.iter().enumerate().map(|(index, run)| Section { index, run, level }).collect();
    Page { report, shortfall, sections }.to_string()
}

/// A sentence of Brownout's own, in which backticks mark code.
struct Prose<'a>(pub &'a str);

impl std::fmt::Display for Prose<'_> {
    fn fmt(&self, page: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut rest = self.0;
        while let Some((before, (code, after))) =
            rest.split_once('`').and_then(|(before, it)| Some((before, it.split_once('`')?)))
        {
            Printable.write_escaped_str(&mut *page, before)?;
            page.write_str("<code>")?;
            Printable.write_escaped_str(&mut *page, code)?;
            page.write_str("</code>")?;
            rest = after;
        }
        Printable.write_escaped_str(page, rest)
    }
}

pub(crate) fn prose(text: &(impl AsRef<str> + ?Sized)) -> String {
    Prose(text.as_ref()).to_string()
}

/// Every value in a template passes through this, as askama.toml has it.
#[derive(Clone, Copy)]
pub(crate) struct Printable;

impl Escaper for Printable {
    fn write_escaped_str<W: std::fmt::Write>(&self, page: W, text: &str) -> std::fmt::Result {
        askama::filters::Html.write_escaped_str(page, &printable(text))
    }
}
