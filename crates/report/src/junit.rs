//! JUnit XML: a suite for each run, and a case for each expectation. INCONCLUSIVE is an error, so that CI is not green.

use std::time::Duration;

use brownout_base::printable;
use brownout_verdict::{JudgedOn, Verdict};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::stored::{Report, RunReport};

pub(super) fn suites(report: &Report) -> String {
    let mut junit = quick_junit::Report::new("brownout");
    junit.add_test_suites(report.runs.iter().map(suite));
    if let Some(shortfall) = report.shortfall() {
        let mut suite = TestSuite::new("brownout");
        suite.add_test_case(case("brownout", "every profile ran", report.verdict, shortfall, ""));
        junit.add_test_suite(suite);
    }
    junit.to_string().unwrap_or_default()
}

/// For an exploration: each case's verdict, title and detail.
pub fn cases(results: impl Iterator<Item = (Verdict, String, String)>) -> String {
    let mut junit = quick_junit::Report::new("brownout");
    let mut suite = TestSuite::new("explore");
    suite.add_test_cases(
        results.map(|(verdict, title, detail)| case("explore", &title, verdict, &detail, "")),
    );
    junit.add_test_suite(suite);
    junit.to_string().unwrap_or_default()
}

fn suite(run: &RunReport) -> TestSuite {
    let title = printable(&run.title());
    let text = run.to_text(|_, word| word);
    let mut suite = TestSuite::new(title.as_str());
    suite
        .set_time(Duration::try_from_secs_f64(run.seconds).unwrap_or_default())
        .add_property(("seed", run.seed.to_string().as_str()));
    suite.add_properties(
        run.command.iter().map(|command| quick_junit::Property::new("command", printable(command))),
    );
    suite.add_properties(run.judged_on.map(|judged_on| match judged_on {
        JudgedOn::Work => ("judgedOn", "work"),
        JudgedOn::Traffic => ("judgedOn", "traffic"),
    }));
    // Viewers show nothing of a case that passed but its name.
    suite.add_test_cases(
        run.caveat().map(|caveat| case(&title, &format!("passed {caveat}"), run.verdict, "", "")),
    );
    suite.add_test_cases(
        run.expectations.iter().map(|e| case(&title, &e.name, e.verdict, &e.detail, &text)),
    );
    if run.expectations.iter().all(|e| e.verdict != run.verdict) {
        suite.add_test_case(case(&title, "the run", run.verdict, &run.summary, &text));
    }
    suite
}

fn case(suite: &str, name: &str, verdict: Verdict, detail: &str, text: &str) -> TestCase {
    let mut status = match verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_type(verdict.to_string()).set_message(printable(detail)).set_description(text);
    let mut case = TestCase::new(printable(name), status);
    case.set_classname(suite);
    case
}
