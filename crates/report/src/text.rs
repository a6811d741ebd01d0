//! A verdict for people to read.

use std::fmt::Write;

use brownout_base::{count, printable};
use brownout_verdict::Verdict;
use brownout_verdict::observations::{Life, Span, Tally};

use crate::stored::{Evidence, FaultReport, RunReport};

const COLUMNS: usize = 60;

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
        let caveat = self.caveat().map(|caveat| format!(", {caveat}")).unwrap_or_default();
        let word = paint(self.verdict, self.verdict.to_string());
        let mut text = format!("{word}  {headline}{caveat}\n");
        let explained_below = self
            .expectations
            .iter()
            .any(|e| e.verdict == self.verdict && self.summary.ends_with(&e.detail));
        if self.subject_broken || (self.verdict != Verdict::Pass && !explained_below) {
            let _ = writeln!(text, "  {}", printable(&self.summary));
        }
        // Nothing was learned about the faults, so the rest would only bury that line.
        if self.subject_broken {
            self.evidence().inspect(|evidence| list(&mut text, "Last words", &evidence.last_words));
            return text;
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
        self.list_programs(&mut text, &paint);
        self.draw_timeline(&mut text);
        if let Some(evidence) = self.evidence() {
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
        list(&mut text, "The usual fix", &self.hints());
        text
    }

    fn list_programs(&self, text: &mut String, paint: impl Fn(Verdict, String) -> String) {
        const WORD: usize = "INCONCLUSIVE".len();
        let names = self.programs.iter().map(|program| program.name.chars().count());
        let Some(width) = names.max() else { return };
        text.push_str("\n  Programs:\n");
        for program in &self.programs {
            let word = match program.verdict {
                Some(verdict) => paint(verdict, format!("{verdict:WORD$}")),
                None => format!("{:WORD$}", "not judged"),
            };
            let _ = writeln!(
                text,
                "    {word}  {:width$}  {}",
                printable(&program.name),
                printable(&program.detail)
            );
        }
    }

    /// In ASCII, so that it survives any log.
    fn draw_timeline(&self, text: &mut String) {
        let Some(timeline) = self
            .timeline
            .as_ref()
            .filter(|timeline| self.seconds >= 1.0 && !timeline.lanes.is_empty())
        else {
            return;
        };
        let column = |at: f64| ((at / self.seconds * COLUMNS as f64) as usize).min(COLUMNS - 1);
        let bar = |row: &mut [u8; COLUMNS], span: &Span, mark| {
            row[column(span.from)..=column(span.to.max(span.from))].fill(mark)
        };
        let draw = |lives: &[Life], bins: &[Tally], bin_seconds: f64| {
            type Count = fn(&Tally) -> u64;
            let marks: [(u8, Count); 3] = [
                (b'.', |bin| bin.ok),
                (b'!', |bin| bin.failed),
                (b'x', |bin| bin.injected + bin.dials),
            ];
            let mut row = [b' '; COLUMNS];
            lives.iter().for_each(|life| bar(&mut row, &life.span, b'-'));
            for (mark, count) in marks {
                let filled = bins.iter().enumerate().filter(|(_, bin)| count(bin) > 0);
                filled
                    .for_each(|(index, _)| row[column((index as f64 + 0.5) * bin_seconds)] = mark);
            }
            let ended = lives.iter().filter(|life| life.exit.is_some());
            ended.for_each(|life| row[column(life.span.to)] = b'E');
            row
        };
        let mut rows = Vec::new();
        for lane in &timeline.lanes {
            for (rule, spans) in &lane.faults {
                let mut row = [b' '; COLUMNS];
                spans.iter().for_each(|span| bar(&mut row, span, b'='));
                rows.push((rule.as_str(), row));
            }
            rows.push((lane.target.as_str(), draw(&[], &lane.bins, timeline.bin_seconds)));
        }
        rows.extend(
            (!timeline.lives.is_empty()).then(|| ("subject", draw(&timeline.lives, &[], 0.0))),
        );
        let programs = timeline.programs.iter();
        rows.extend(
            programs.map(|it| (it.short_name(), draw(&it.lives, &it.bins, it.bin_seconds))),
        );
        let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        text.push('\n');
        rows.iter().for_each(|(name, row)| {
            _ = writeln!(text, "  {:width$}  |{}|", printable(name), String::from_utf8_lossy(row))
        });
        let key = "0 s    = fault  . ok  x injected  ! failed  E exit";
        let end = format!("{:.1} s", self.seconds);
        let _ = writeln!(text, "  {:width$}  {key}{end:>1$}", "", COLUMNS + 2 - key.len());
    }
}

fn list(text: &mut String, title: &str, items: &[String]) {
    if !items.is_empty() {
        let _ = writeln!(text, "\n  {}:", printable(title));
        items.iter().for_each(|item| _ = writeln!(text, "    {}", printable(item)));
    }
}

impl FaultReport {
    pub fn describe(&self) -> String {
        let hits = self
            .hits
            .map_or("dials not observed".into(), |hits| count(hits as usize, "hit", "hits"));
        format!("{} on {}, {hits}", self.inject, self.target)
    }
}

impl Evidence {
    pub fn describe_faults(&self) -> String {
        let names = |names: &[String]| {
            names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" and ")
        };
        match (self.active_faults.as_slice(), self.ended_faults.as_slice()) {
            ([], []) => "no fault on its traffic had started".into(),
            ([], ended) => format!("no fault was active, after {}", names(ended)),
            ([one], _) => format!("`{one}` was active"),
            (active, _) => format!("{} were active", names(active)),
        }
    }
}
