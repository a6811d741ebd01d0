//! An exploration on a terminal.

use brownout_base::printable;

use super::matrix::Matrix;
use super::{CaseResult, ExplorationReport, Finding};

const CALL_CHARS: usize = 80;
/// The other reports have them all.
const SHOWN_CASES: usize = 5;

impl ExplorationReport {
    pub fn to_text(&self) -> String {
        let left_out = self
            .left_out()
            .into_iter()
            .map(|(reason, calls)| paragraph(&format!("Not tried, since {reason}:"), calls));
        let findings =
            (1..).zip(self.ranked()).map(|(number, finding)| self.finding_text(number, finding));
        let doubts: Vec<_> = self.doubts().iter().map(|doubt| printable(doubt)).collect();
        let last = [doubts.join("\n"), format!("{}  {}", self.verdict, self.tally())];
        let parts = [self.matrix_text()].into_iter().chain(left_out).chain(findings).chain(last);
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
        let mut titles = self.cases_of(finding).map(|case| case.title());
        let heading = format!("{number}. {}", titles.next().unwrap_or_default());
        let mut lines =
            vec![finding.run.summary.clone(), format!("{}: {}", finding.tags(), finding.title)];
        lines.extend(titles.by_ref().take(SHOWN_CASES).map(|title| format!("also: {title}")));
        lines.extend(
            Some(titles.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
        );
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

fn paragraph(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines = lines.into_iter().map(|line| format!("\n   {}", printable(&line)));
    printable(heading) + &lines.collect::<String>()
}
