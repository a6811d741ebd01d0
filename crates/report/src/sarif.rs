//! SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use brownout_verdict::Verdict;
use serde_json::{Value, json};

use crate::stored::{Report, RunReport};

/// Code scanning shows no result that has no place, and a fault has none in the source.
const USUAL_FILE: &str = "brownout.yaml";

pub(crate) struct Alert {
    pub rule: String,
    /// It stays the same from run to run.
    pub id: String,
    pub level: &'static str,
    pub text: String,
    pub markdown: Option<String>,
    /// It is on the list of `--known`.
    pub is_accepted: bool,
}

pub(crate) fn of_runs(report: &Report) -> String {
    let alert = |run: &RunReport| Alert {
        rule: run.profile.clone(),
        id: run.title(),
        level: if run.verdict == Verdict::Fail { "error" } else { "warning" },
        text: format!("{} {}: {}", run.verdict, run.title(), run.summary),
        markdown: None,
        is_accepted: false,
    };
    log(report.runs.iter().filter(|run| run.verdict != Verdict::Pass).map(alert).collect())
}

pub(crate) fn log(alerts: Vec<Alert>) -> String {
    let rules = BTreeSet::from_iter(alerts.iter().map(|alert| &alert.rule));
    let result = |alert: &Alert| {
        // Brackets would make a link.
        let plain = alert.text.replace('[', "\\[").replace(']', "\\]");
        let mut message = json!({"text": plain});
        alert.markdown.iter().for_each(|markdown| message["markdown"] = json!(markdown));
        let place = json!({"artifactLocation": {"uri": USUAL_FILE}, "region": {"startLine": 1}});
        json!({
            "ruleId": alert.rule,
            "level": alert.level,
            "message": message,
            "locations": [{"physicalLocation": place}],
            "partialFingerprints": {"primaryLocationLineHash": alert.id},
            "suppressions": Value::from_iter(alert.is_accepted.then(|| json!({"kind": "external"}))),
        })
    };
    let driver = json!({
        "name": "Brownout",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Value::from_iter(rules.iter().map(|rule| json!({"id": rule}))),
    });
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": Value::from_iter(alerts.iter().map(result))}],
    });
    format!("{log:#}\n")
}
