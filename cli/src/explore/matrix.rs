//! An exploration for people: a matrix of call and fault, and what was found.

use std::collections::BTreeSet;
use std::fmt::Write;

use brownout_engine::verdict::{count, printable};

use super::cases::Case;
use super::record::{Entry, Exploration, Outcome};
use crate::Status;
use brownout_engine::verdict::Verdict;
use brownout_report::html::Section;
use brownout_report::{Format, ReportFiles, junit, markdown};

const CALL_CHARS: usize = 70;

/// A call, and its entry under each fault.
type Row<'a> = (&'a str, Vec<Option<&'a Entry>>);

impl Exploration {
    /// The faults, and the rows.
    fn grid(&self) -> (Vec<&str>, Vec<Row<'_>>) {
        let faults: BTreeSet<_> = self
            .entries
            .iter()
            .map(|entry| (entry.case.family, entry.case.fault.as_str()))
            .collect();
        let faults: Vec<_> = faults.into_iter().map(|(_, fault)| fault).collect();
        let mut rows = Vec::<(&str, Vec<_>)>::new();
        for entry in &self.entries {
            let row =
                rows.iter().position(|(call, _)| *call == entry.case.call).unwrap_or_else(|| {
                    rows.push((&entry.case.call, vec![None; faults.len()]));
                    rows.len() - 1
                });
            faults
                .iter()
                .zip(&mut rows[row].1)
                .filter(|(fault, _)| **fault == entry.case.fault)
                .for_each(|(_, cell)| *cell = Some(entry));
        }
        (faults, rows)
    }

    fn tally(&self) -> String {
        let with =
            |word: &str| self.entries.iter().filter(|entry| entry.outcome.word() == word).count();
        let counts = ["pass", "FAIL", "flaky", "inconclusive", "untried", "other shard"]
            .map(|word| (word, with(word)));
        let counts: Vec<_> = counts
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|(word, count)| format!("{count} {word}"))
            .collect();
        let (findings, cases) = (
            count(self.findings().len(), "finding", "findings"),
            count(self.entries.len(), "case", "cases"),
        );
        format!("{findings} in {cases} ({})", counts.join(", "))
    }

    fn doubts(&self) -> impl Iterator<Item = String> {
        let doubtful = self.entries.iter().filter(|entry| {
            matches!(entry.outcome, Outcome::Flaky { .. } | Outcome::Inconclusive { .. })
        });
        doubtful
            .map(|Entry { case, outcome }| {
                format!("{}: {}: {}", outcome.word(), case.title(), outcome.detail())
            })
            .chain(self.notes.clone())
    }

    pub fn to_text(&self) -> String {
        let ((faults, rows), mut page) = (self.grid(), String::new());
        let label =
            |call: &str| console::truncate_str(&printable(call), CALL_CHARS, "…").into_owned();
        let width = rows.iter().map(|(call, _)| label(call).chars().count()).max().unwrap_or(0);
        let mut line = |call: &str, cells: Vec<&str>| {
            let cells: String = cells
                .iter()
                .zip(&faults)
                .map(|(cell, fault)| format!("  {cell:0$}", fault.len().max(4)))
                .collect();
            let _ = writeln!(page, "{:width$}{}", label(call), cells.trim_end());
        };
        line("CALL", faults.clone());
        for (call, entries) in &rows {
            let sign = |entry: &Option<&Entry>| match entry.map(|entry| &entry.outcome) {
                None => "",
                Some(Outcome::Passed) => "ok",
                Some(Outcome::Found(_)) => "FAIL",
                Some(Outcome::Flaky { .. }) => "~",
                Some(Outcome::Inconclusive { .. }) => "?",
                Some(_) => "-",
            };
            line(call, entries.iter().map(sign).collect());
        }
        page += "(~ flaky, ? inconclusive, - untried)\n";
        for (number, finding) in (1..).zip(self.findings()) {
            let (report, others) = (
                &finding.failure.report,
                finding.cases[1..].iter().map(|case| format!("also: {}", case.title())),
            );
            let hint =
                report.expectations.iter().find_map(|e| Some(format!("fix: {}", e.hint.as_ref()?)));
            let _ = writeln!(page, "\n{number}. {}", printable(&finding.cases[0].title()));
            [report.summary.clone()]
                .into_iter()
                .chain(others)
                .chain(hint)
                .chain(report.command.clone())
                .for_each(|line| _ = writeln!(page, "   {}", printable(&line)));
        }
        self.doubts().for_each(|doubt| _ = write!(page, "\n{}", printable(&doubt)));
        format!("{}\n\n{}  {}", page.trim_end(), self.report().verdict, self.tally())
    }

    pub fn to_html(&self) -> String {
        let ((faults, rows), report, findings) = (self.grid(), self.report(), self.findings());
        let mut body = format!(
            r#"<h1>{} {}</h1><div class="chart"><table class="matrix"><tr><th>Call"#,
            badge(report.verdict),
            self.tally()
        );
        body.extend(faults.iter().map(|fault| format!("<th>{}", text(fault))));
        for (call, entries) in rows {
            let cell = |entry: Option<&Entry>| match entry.map(|entry| &entry.outcome) {
                None => "<td>".into(),
                Some(Outcome::Found(failure)) => {
                    let is_this =
                        |case: &&Case| entry.is_some_and(|entry| std::ptr::eq(*case, &entry.case));
                    let index = findings
                        .iter()
                        .position(|finding| finding.cases.iter().any(is_this))
                        .unwrap_or(0);
                    format!(
                        r##"<td><a class="verdict FAIL" href="#run{index}" title="{}">✗ {}</a>"##,
                        text(&failure.report.summary),
                        index + 1
                    )
                }
                Some(Outcome::Passed) => r#"<td class="PASS" title="passed">✓"#.into(),
                Some(other) => format!(
                    r#"<td class="faint" title="{}">{}"#,
                    text(other.detail()),
                    other.word()
                ),
            };
            let _ = write!(
                body,
                "<tr><td>{}{}",
                text(call),
                entries.into_iter().map(cell).collect::<String>()
            );
        }
        body += "</table></div>";
        body.extend(self.doubts().map(|doubt| format!("<p>{}</p>", text(&doubt))));
        for (index, (mut run, finding)) in report.runs.into_iter().zip(&findings).enumerate() {
            run.profile = format!("{}. {}", index + 1, finding.cases[0].title());
            body += &Section { index, run: &run, level: 2 }.to_string();
        }
        document(&format!("{}: Brownout exploration", report.verdict), &body)
    }

    pub fn write_reports(&self, files: &ReportFiles) -> Result<Status, brownout_server::Error> {
        let report = self.report();
        files.write_with(|format| match format {
            Format::Json => {
                let mut json = brownout_report::json(&report);
                json["cases"] = self.cases();
                format!("{json:#}\n")
            }
            Format::Html => self.to_html(),
            Format::Junit => junit::cases(self.results()),
            Format::Markdown => {
                format!("# Brownout: {}\n\n{}", report.verdict, markdown::fenced(&self.to_text()))
            }
        })?;
        Ok(report.verdict.into())
    }

    /// Each case as its verdict, title and detail.
    pub fn results(
        &self,
    ) -> impl Iterator<Item = (brownout_engine::verdict::Verdict, String, String)> {
        let own = self.entries.iter().filter(|entry| !matches!(entry.outcome, Outcome::OtherShard));
        own.map(|Entry { case, outcome }| {
            (outcome.verdict(), case.title(), format!("{} {}", outcome.word(), outcome.detail()))
        })
    }
}

/// The only way for outside text into the page.
fn text(raw: &str) -> String {
    printable(raw)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn badge(verdict: Verdict) -> String {
    let sign = match verdict {
        Verdict::Pass => '✓',
        Verdict::Fail => '✗',
        Verdict::Inconclusive => '?',
    };
    format!(r#"<span class="verdict {verdict}">{sign} {verdict}</span>"#)
}

fn document(title: &str, body: &str) -> String {
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title><style>{}</style></head>
<body>{body}</body></html>
"#,
        text(title),
        include_str!("../../../report/templates/page.css")
    )
}
