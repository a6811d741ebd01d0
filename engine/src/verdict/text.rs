//! A verdict for people to read.

use std::fmt::Write;

use super::{Evidence, FaultReport, RunReport, Verdict};

/// Keeps text from moving the cursor, changing colours or reordering what a terminal shows.
pub fn printable(text: &str) -> String {
    let harmful = |c: char| {
        (c.is_control() && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars()
        .flat_map(|c| if harmful(c) { c.escape_default().collect() } else { vec![c] })
        .collect()
}

impl RunReport {
    pub fn title(&self) -> String {
        self.instance.as_ref().map_or_else(
            || self.profile.clone(),
            |instance| format!("{} on {instance}", self.profile),
        )
    }

    /// `paint` may colour each verdict's word.
    pub fn to_text(&self, paint: impl Fn(Verdict, String) -> String) -> String {
        let headline =
            printable(&format!("{} ({:.1} s, seed {})", self.title(), self.seconds, self.seed));
        let mut text = format!("{}  {headline}\n", paint(self.verdict, self.verdict.to_string()));
        let explained_below = self
            .expectations
            .iter()
            .any(|e| e.verdict == self.verdict && self.summary.ends_with(&e.detail));
        if self.verdict != Verdict::Pass && !explained_below {
            let _ = writeln!(text, "  {}", printable(&self.summary));
        }
        let verdict_width = self
            .expectations
            .iter()
            .map(|e| e.verdict.to_string().len())
            .fold("fault".len(), usize::max);
        let names = self
            .expectations
            .iter()
            .map(|e| &e.name)
            .chain(self.faults.iter().map(|fault| &fault.name));
        let name_width = names.map(|name| name.chars().count()).max().unwrap_or(0);
        for e in &self.expectations {
            let word = paint(e.verdict, format!("{:verdict_width$}", e.verdict));
            let _ = writeln!(
                text,
                "  {word}  {:name_width$}  {}",
                printable(&e.name),
                printable(&e.detail)
            );
        }
        for fault in &self.faults {
            let _ = writeln!(
                text,
                "  {:verdict_width$}  {:name_width$}  {}",
                "fault",
                printable(&fault.name),
                printable(&fault.describe())
            );
        }
        for fault in &self.faults {
            list(
                &mut text,
                &format!("Nearest traffic to `{}`", fault.name),
                &fault.nearest_traffic,
            );
        }
        let failures = self.expectations.iter().filter_map(|e| e.evidence.as_ref());
        if let Some(evidence) = failures.min_by(|a, b| a.at_seconds.total_cmp(&b.at_seconds)) {
            let _ = writeln!(
                text,
                "\n  At {:.1} s, {}.",
                evidence.at_seconds,
                printable(&evidence.describe_faults())
            );
            list(&mut text, "Last requests", &evidence.last_requests);
            list(&mut text, "Last words", &evidence.last_words);
        }
        list(&mut text, "Notes", &self.notes);
        text
    }
}

fn list(text: &mut String, title: &str, items: &[String]) {
    if !items.is_empty() {
        let _ = writeln!(text, "\n  {}:", printable(title));
        items.iter().for_each(|item| _ = writeln!(text, "    {}", printable(item)));
    }
}

impl FaultReport {
    fn describe(&self) -> String {
        let hits = self
            .hits
            .map_or("dials not observed".into(), |hits| super::count(hits as usize, "hit", "hits"));
        format!("{} on {}, {hits}", self.inject, self.target)
    }
}

impl Evidence {
    fn describe_faults(&self) -> String {
        let names = |names: &[String]| {
            names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" and ")
        };
        match (self.active_faults.as_slice(), self.ended_faults.as_slice()) {
            ([], []) => "no fault had started".into(),
            ([], ended) => format!("no fault was active, after {}", names(ended)),
            ([one], _) => format!("`{one}` was active"),
            (active, _) => format!("{} were active", names(active)),
        }
    }
}
