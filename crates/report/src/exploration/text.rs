//! An exploration on a terminal.

use brownout_base::printable;

use super::matrix::Matrix;
use super::{CaseResult, ExplorationReport, Finding};

const CALL_CHARS: usize = 80;
/// The other reports have them all.
const SHOWN_CASES: usize = 2;
const SHOWN_CALLS: usize = 2;
const SHOWN_LINES: usize = 3;

impl ExplorationReport {
    /// The table of cases is there only if it `is_verbose`.
    pub fn to_text(&self, is_verbose: bool) -> String {
        let most = if is_verbose { usize::MAX } else { SHOWN_CALLS };
        let left_out = self.left_out().into_iter().map(|(reason, calls)| {
            paragraph(&format!("Not tried, since {reason}:"), first_of(calls.into_iter(), most))
        });
        let findings =
            (1..).zip(self.ranked()).map(|(number, finding)| self.finding_text(number, finding));
        let doubts: Vec<_> = self.doubts().iter().map(|doubt| printable(doubt)).collect();
        let last = [doubts.join("\n"), format!("{}  {}", self.verdict, self.tally())];
        let parts = is_verbose
            .then(|| self.matrix_text())
            .into_iter()
            .chain(left_out)
            .chain(findings)
            .chain(last);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    fn matrix_text(&self) -> String {
        let Matrix { faults, rows } = Matrix::new(&self.cases);
        let label =
            |call: &str| console::truncate_str(&printable(call), CALL_CHARS, "…").into_owned();
        let Some(width) = rows.iter().map(|(call, _)| label(call).chars().count()).max() else {
            return String::new();
        };
        let line = |call: &str, cells: &[&str]| {
            let cells = cells
                .iter()
                .zip(&faults)
                .map(|(cell, fault)| format!("  {cell:0$}", fault.len().max(4)));
            format!("{:width$}{}", label(call), cells.collect::<String>()).trim_end().to_owned()
                + "\n"
        };
        let sign = |case: &Option<usize>| match case.map(|index| self.cases[index].result) {
            None => "",
            Some(CaseResult::Pass) => "ok",
            Some(CaseResult::Fail) => "FAIL",
            Some(CaseResult::Flaky) => "~",
            Some(CaseResult::Inconclusive) => "?",
            Some(_) => "-",
        };
        let rows = rows
            .iter()
            .map(|(call, cases)| line(call, &cases.iter().map(sign).collect::<Vec<_>>()));
        line("CALL", &faults) + &rows.collect::<String>() + "(~ flaky, ? inconclusive, - untried)"
    }

    fn finding_text(&self, number: usize, finding: &Finding) -> String {
        let heading = format!("{number}. {}", finding.title);
        let mut lines =
            vec![format!("{}: {}", finding.tags(), finding.summary), finding.run.summary.clone()];
        lines.extend(finding.log.iter().take(SHOWN_LINES).map(|line| format!("| {line}")));
        let others = self.cases_of(finding).skip(1).map(|case| format!("also: {}", case.title()));
        lines.extend(first_of(others, SHOWN_CASES));
        lines.extend(finding.run.hints().first().map(|hint| format!("fix: {hint}")));
        lines.extend(finding.run.command.clone());
        paragraph(&heading, lines)
    }
}

impl Finding {
    /// For the moment that it is confirmed.
    pub fn announcement(&self) -> String {
        printable(&format!("found, {}: {}", self.tags(), self.title))
    }
}

fn first_of(mut lines: impl Iterator<Item = String>, most: usize) -> Vec<String> {
    let mut shown = Vec::from_iter(lines.by_ref().take(most));
    shown.extend(
        Some(lines.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
    );
    shown
}

fn paragraph(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines = lines.into_iter().map(|line| format!("\n   {}", printable(&line)));
    printable(heading) + &lines.collect::<String>()
}
