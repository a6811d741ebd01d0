//! One finding in Markdown, ready for the operator's own tracker.

use std::fmt::Write;

use brownout_base::{Error, printable};

use super::{DeedKind, ExplorationReport, Finding};
use crate::markdown::{fenced, prose, text};

/// Before the fault, and from it on.
const DEEDS_SHOWN: [usize; 2] = [3, 6];

impl ExplorationReport {
    /// The finding that has this id.
    pub fn issue(&self, id: &str) -> Result<String, Error> {
        let finding =
            self.findings.iter().find(|finding| finding.id.eq_ignore_ascii_case(id.trim()));
        finding.map(Finding::issue).ok_or_else(|| {
            let ids = Vec::from_iter(self.ranked().into_iter().map(|finding| finding.id.as_str()))
                .join(", ");
            let help = if ids.is_empty() {
                "this exploration has none".into()
            } else {
                format!("choose from: {ids}")
            };
            Error::invalid(format!("there is no finding `{id}`"), help)
        })
    }
}

impl Finding {
    pub(super) fn issue(&self) -> String {
        let mut page =
            format!("# {}\n\n## What happens\n\n{}.\n", prose(&self.title), prose(&self.summary));
        let mut section = |heading: &str, body: String| _ = write!(page, "\n{heading}\n\n{body}");
        let steps = self.steps();
        if !steps.is_empty() {
            section(
                "The operator's calls around the fault:",
                String::from_iter(
                    (1..).zip(steps).map(|(number, it)| format!("{number}. {}\n", prose(&it))),
                ),
            );
        }
        if !self.log.is_empty() {
            section("Its log from the moment of the fault:", lines(&self.log));
        }
        if let Some(mishap) = &self.mishap {
            section(
                "## Why it can happen on a real cluster",
                format!("{}\n", mishap.in_real_life()),
            );
        }
        if !self.differences.is_empty() {
            let cells =
                |it| format!("| {} |\n", super::columns(it).map(|cell| text(&cell)).join(" | "));
            let rows = String::from_iter(self.differences.iter().map(cells));
            section(
                "## The difference",
                format!("| Where | With no fault | With the fault |\n|---|---|---|\n{rows}"),
            );
        }
        if let Some(hint) = self.run.hints().first() {
            section("## The usual fix", format!("{hint}\n"));
        }
        if let Some(command) = &self.run.command {
            section("## To replay it", lines(std::slice::from_ref(command)));
        }
        page + &format!("\nFound by Brownout: {}.\n", self.tags())
    }

    /// What the subject did around the first fault.
    pub(super) fn steps(&self) -> Vec<String> {
        let Some(hit) = self.faulted.iter().position(|deed| deed.kind == DeedKind::Hit) else {
            return Vec::new();
        };
        let [before, after] = DEEDS_SHOWN;
        let around =
            self.faulted.iter().skip(hit.saturating_sub(before)).take(hit.min(before) + after);
        let step = |deed: &super::Deed| match deed.kind {
            DeedKind::Restart => "It is started again".into(),
            DeedKind::Done => deed.sentence(),
            DeedKind::Refused => {
                format!("{} (the server answers {})", deed.sentence(), deed.answer())
            }
            DeedKind::Hit => format!("{} (the fault; it gets {})", deed.sentence(), deed.answer()),
        };
        around.map(step).collect()
    }
}

fn lines(lines: &[String]) -> String {
    fenced(&Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n"))
}
