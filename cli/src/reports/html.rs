//! One page with no script and no outside file. Every verdict has a word and a sign, so it needs no colour.

use std::fmt::Write;

use brownout_engine::verdict::{
    Evidence, ExpectationReport, Report, RunReport, Verdict, printable,
};

use super::chart;

/// The only way for outside text into the page.
pub fn text(raw: &str) -> String {
    printable(raw)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

pub fn badge(verdict: Verdict) -> String {
    let sign = match verdict {
        Verdict::Pass => '✓',
        Verdict::Fail => '✗',
        Verdict::Inconclusive => '?',
    };
    format!(r#"<span class="verdict {verdict}">{sign} {verdict}</span>"#)
}

pub fn document(title: &str, body: &str) -> String {
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title><style>{}</style></head>
<body>{body}</body></html>
"#,
        text(title),
        include_str!("page.css")
    )
}

pub fn page(report: &Report) -> String {
    let (mut body, shortfall) = (String::new(), super::shortfall(report));
    let has_overview = report.runs.len() != 1 || shortfall.is_some();
    if has_overview {
        let passed = report.runs.iter().filter(|run| run.verdict == Verdict::Pass).count();
        let _ = write!(
            body,
            "<h1>{} {passed} of {} profiles passed</h1><p>{}</p>",
            badge(report.verdict),
            report.runs.len(),
            shortfall.unwrap_or_default()
        );
        body += "<table><tr><th>Profile<th>Verdict<th>Cause";
        for (index, run) in report.runs.iter().enumerate() {
            let _ = write!(
                body,
                r##"<tr><td><a href="#run{index}">{}</a><td>{}<td>{}"##,
                text(&run.title()),
                badge(run.verdict),
                text(&run.summary)
            );
        }
        body += "</table>";
    }
    body.extend(
        report
            .runs
            .iter()
            .enumerate()
            .map(|(index, run)| section(index, run, if has_overview { "h2" } else { "h1" })),
    );
    document(&format!("{}: Brownout", report.verdict), &body)
}

pub fn section(index: usize, run: &RunReport, heading: &str) -> String {
    let mut html = format!(
        r#"<section id="run{index}"><{heading}>{} {}</{heading}><p>{}</p>"#,
        badge(run.verdict),
        text(&run.title()),
        text(&run.summary)
    );
    let mut hints: Vec<_> = run.expectations.iter().filter_map(|e| e.hint.as_deref()).collect();
    hints.dedup();
    html.extend(
        hints
            .iter()
            .map(|hint| format!(r#"<p class="hint"><b>The usual fix.</b> {}</p>"#, text(hint))),
    );
    if let Some(timeline) = &run.timeline {
        let _ = write!(
            html,
            r#"<h3>Timeline</h3><div class="chart">{}</div>"#,
            chart::lanes(run, timeline)
        );
        let _ = match (timeline.retries.len() as u64, timeline.retries_in_all) {
            (0, _) => write!(html, r#"<p class="faint">Nothing was seen to be tried again.</p>"#),
            (shown, all) => {
                let sample = if shown < all {
                    format!("An even sample of {shown} of {all} retries")
                } else {
                    "One dot for each retry".into()
                };
                write!(
                    html,
                    r#"<h3>Gaps between retries</h3><p class="faint">{sample}. Rising dots are a back-off; a low, flat row is a hot loop.</p><div class="chart">{}</div>"#,
                    chart::gaps(run, timeline)
                )
            }
        };
    }
    html += "<h3>Expectations</h3><table>";
    html.extend(run.expectations.iter().map(expectation));
    html += "</table><h3>Faults</h3><table>";
    for fault in &run.faults {
        let _ = write!(
            html,
            "<tr><td>{}<td>{}{}",
            text(&fault.name),
            text(&fault.describe()),
            lines("Nearest traffic", &fault.nearest_traffic)
        );
    }
    html += "</table>";
    html.extend((!run.notes.is_empty()).then_some("<h3>Notes</h3>"));
    html.extend(run.notes.iter().map(|note| format!("<p>{}</p>", text(note))));
    let _ = match &run.command {
        Some(command) => write!(html, "<h3>To repeat it</h3><pre>{}</pre>", text(command)),
        None => write!(
            html,
            "<h3>To repeat it</h3><p>Apply the same profile with <code>--seed {}</code>.</p>",
            run.seed
        ),
    };
    html + "</section>"
}

fn expectation(expectation: &ExpectationReport) -> String {
    let evidence = |evidence: &Evidence| {
        let moment = format!(
            "<p>At {:.1} s, {}.</p>",
            evidence.at_seconds,
            text(&evidence.describe_faults())
        );
        moment
            + &lines("Last requests", &evidence.last_requests)
            + &lines("Last words", &evidence.last_words)
    };
    let ExpectationReport { name, verdict, detail, .. } = expectation;
    format!(
        "<tr><td>{}<td>{}<td>{}{}",
        badge(*verdict),
        text(name),
        text(detail),
        expectation.evidence.as_ref().map(evidence).unwrap_or_default()
    )
}

fn lines(title: &str, lines: &[String]) -> String {
    if lines.is_empty() {
        return String::new();
    }
    format!(
        "<h4>{title}</h4><pre>{}</pre>",
        lines.iter().map(|line| text(line)).collect::<Vec<_>>().join("\n")
    )
}
