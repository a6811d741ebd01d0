//! An exploration as one page: the findings first, and then every case.

use askama::Template;
use brownout_verdict::Verdict;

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
        differences: finding.differences.iter().map(super::columns).collect(),
        run: Section { index, run: &finding.run, level: 3 },
    });
    Page { report, findings: views.collect(), matrix: Matrix::new(&report.cases) }.to_string()
}
