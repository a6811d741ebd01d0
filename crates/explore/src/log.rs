//! The subject's own words from the moment of a fault.

use std::sync::LazyLock;

use regex::Regex;

const MOST_LINES: usize = 12;
const LINE_CHARS: usize = 240;

/// `file.go:12`, or Python's `File "file.py", line 12`.
static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([\w./-]+\.(?:go|py|rs|java|kt|js|ts))(?::|", line )(\d+)"#).expect("it is valid")
});

#[derive(Default)]
pub(crate) struct Log(pub Vec<String>);

impl Log {
    /// A long line keeps its file and line, wherever it has them.
    pub fn add(&mut self, line: &str) {
        if self.0.len() >= MOST_LINES || line.trim().is_empty() {
            return;
        }
        let end = line.char_indices().nth(LINE_CHARS).map_or(line.len(), |(at, _)| at);
        let cut_off = SOURCE.captures(line).filter(|found| found.get_match().end() > end);
        let source = cut_off.map(|found| format!(" ({}:{})", &found[1], &found[2]));
        let more = if end < line.len() { "…" } else { "" };
        self.0.push(format!("{}{more}{}", &line[..end], source.unwrap_or_default()));
    }
}

#[test]
fn a_line_that_is_cut_short_keeps_its_source() {
    let mut log = Log::default();
    log.add(&format!(r#"{{"msg": "{}", "caller": "controllers/db.go:42"}}"#, "é".repeat(300)));
    log.add("E0101 db.go:42] failed");
    assert!(log.0[0].ends_with("é… (controllers/db.go:42)"));
    assert_eq!(log.0[1], "E0101 db.go:42] failed");
}
