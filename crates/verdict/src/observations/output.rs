//! Reads a subject's output: which lines are a stack trace, and which one says why it ended.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

const QUOTED_CHARS: usize = 500;

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and tests run them")]
static STACK_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // Go
        r"goroutine \d+ .*\]:",
        r"\S+\.(go|s):\d+( \+0x[0-9a-f]+.*)?",
        r"([\w.@/-]+\.[\w.*()\[\]·-]+|panic)\([0-9a-fx{}, .?_]*\)",
        r"created by \S+( in goroutine \d+)?",
        r"\[signal SIG.*\]",
        r"exit status \d+",
        // Java and Rust
        r"at \S+(\(.*\)|:\d+:\d+)",
        r"\.\.\. \d+ (more|common frames omitted)",
        r"\d+: [\w<].*::.*",
        r"note: run with `RUST_BACKTRACE.*",
    ];
    Regex::new(&format!(r"^\s*({})\s*$", forms.join("|"))).unwrap()
});

/// The most telling first.
#[expect(clippy::unwrap_used, reason = "the patterns are constants, and tests run them")]
static COMPLAINTS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new([
        r#"^(panic|fatal error): |^F\d{4} |^[\w.]+(Error|Exception): |(?i:level"?[=:] ?"?fatal|^fatal\b)"#,
        r"(?i)address (already )?in use|(is not|must be|n't) (set|defined|provided|specified)|environment variable|no matches for kind|is forbidden|no such file|flag provided but|unknown flag",
        r"(?i)\b(error|fatal|failed|unable|cannot|could not|missing|required|invalid)\b|^E\d{4} ",
    ])
    .unwrap()
});

pub(crate) fn is_stack_frame(line: &str) -> bool {
    STACK_FRAME.is_match(line)
}

/// The last of the lines that complain most plainly, or else the last line.
pub(crate) fn telling_line<'a>(lines: impl IntoIterator<Item = &'a String>) -> Option<String> {
    // Tracebacks quote source code, and usage texts describe flags, both indented.
    let rank = |line: &str| match line.starts_with([' ', '\t']) {
        true => usize::MAX,
        false => COMPLAINTS.matches(line).iter().next().unwrap_or(COMPLAINTS.len()),
    };
    let said = lines.into_iter().filter(|line| !line.trim().is_empty() && !is_stack_frame(line));
    said.max_by_key(|line| std::cmp::Reverse(rank(line))).map(|line| shortened(line.trim()))
}

/// A structured log line has its message near the start, and often its error at the end.
pub fn shortened(line: &str) -> String {
    let line = line.split_once(r#""stacktrace":"#).map_or(line, |(message, _)| message);
    let length = line.chars().count();
    if length <= QUOTED_CHARS {
        return line.into();
    }
    let start = line.chars().take(QUOTED_CHARS / 2);
    start.chain(['…']).chain(line.chars().skip(length - QUOTED_CHARS / 2 + 1)).collect()
}
