//! An exploration as one page: the findings first, and then every case.

use askama::Template;
use brownout_journal::{Difference, DifferenceKind};
use brownout_verdict::Verdict;
use serde_json::Value;

use super::matrix::Matrix;
use super::sequence::{Pair, side_by_side};
use super::{CaseResult, DeedKind, ExplorationReport, Finding};
use crate::html::Section;

#[derive(Template)]
#[template(path = "exploration.html")]
struct Page<'a> {
    report: &'a ExplorationReport,
    findings: Vec<FindingView<'a>>,
    matrix: Matrix<'a>,
}

struct FindingView<'a> {
    finding: &'a Finding,
    other_cases: Vec<String>,
    stages: Vec<(&'a str, Vec<Pair<'a>>)>,
    /// Where, what clean runs leave there, and what this one did.
    differences: Vec<[String; 3]>,
    run: Section<'a>,
}

impl Page<'_> {
    /// From 1.
    fn finding_of(&self, case: &usize) -> usize {
        self.findings
            .iter()
            .position(|view| view.finding.cases.contains(case))
            .map_or(0, |index| index + 1)
    }
}

pub(super) fn page(report: &ExplorationReport) -> String {
    let views = report.ranked().into_iter().enumerate().map(|(index, finding)| FindingView {
        finding,
        other_cases: report.cases_of(finding).skip(1).map(|case| case.title()).collect(),
        stages: side_by_side(&finding.clean, &finding.faulted),
        differences: finding.differences.iter().map(columns).collect(),
        run: Section { index, run: &finding.run, level: 3 },
    });
    Page { report, findings: views.collect(), matrix: Matrix::new(&report.cases) }.to_string()
}

fn columns(Difference { resource, object, path, kind }: &Difference) -> [String; 3] {
    let shown = |value: &Value| if value.is_null() { "present".into() } else { value.to_string() };
    let (clean, faulted) = match kind {
        DifferenceKind::Destroyed => ("kept".into(), "deleted".into()),
        DifferenceKind::Missing { expected } => (shown(expected), "absent".into()),
        DifferenceKind::Extra { actual } => ("absent".into(), shown(actual)),
        DifferenceKind::Doubled { actual } => (format!("{actual} once"), "twice".into()),
        DifferenceKind::Changed { expected, actual } => (expected.to_string(), actual.to_string()),
        DifferenceKind::Count { expected, actual } => {
            (format!("{expected} of them"), format!("{actual} of them"))
        }
    };
    [format!("{resource} {object} {path}"), clean, faulted]
}
