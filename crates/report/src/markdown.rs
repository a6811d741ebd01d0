//! Markdown, for a job summary or a pull request.

use std::fmt::Write;

use brownout_base::printable;
use brownout_verdict::Verdict;

use crate::stored::Report;

pub(super) fn page(report: &Report) -> String {
    let caveat = report.caveat().map(|caveat| format!(", {}", text(&caveat))).unwrap_or_default();
    let mut page = format!("# Brownout: {}{caveat}\n\n", report.verdict);
    page.extend(report.shortfall().map(|shortfall| format!("{shortfall}\n\n")));
    page += "| Profile | Verdict | Cause |\n|---|---|---|\n";
    for run in &report.runs {
        let strong = if run.verdict == Verdict::Pass { "" } else { "**" };
        let _ = writeln!(
            page,
            "| {} | {strong}{}{strong} | {} |",
            text(&run.title()),
            run.verdict,
            text(&run.cause())
        );
    }
    for run in &report.runs {
        let _ = write!(
            page,
            "\n## {}: {}\n\n{}",
            text(&run.title()),
            run.verdict,
            fenced(&run.to_text(|_, word| word))
        );
        page.extend(
            run.command
                .iter()
                .map(|command| format!("\nTo repeat it:\n\n{}", fenced(&printable(command)))),
        );
    }
    page
}

/// `@`, `#`, `:` and `.` could make a mention, a reference or a link, so nearly all punctuation is escaped.
pub fn text(raw: &str) -> String {
    let needs_escape = |c: char| c.is_ascii_punctuation() && !"-,;'/".contains(c);
    printable(raw)
        .chars()
        .flat_map(|c| needs_escape(c).then_some('\\').into_iter().chain([c]))
        .collect()
}

/// A sentence of Brownout's own, in which backticks mark code. Not for a table, where a bar ends even code.
pub(crate) fn prose(sentence: &str) -> String {
    let parts = Vec::from_iter(sentence.split('`'));
    // Markdown would pair other backticks than those that are meant.
    if parts.len() % 2 == 0 || sentence.contains("``") {
        return text(sentence);
    }
    let shown = |(index, part): (usize, &str)| match index % 2 {
        0 => text(part),
        _ => format!("`{}`", printable(part)),
    };
    parts.into_iter().enumerate().map(shown).collect()
}

pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", text.trim_end())
}

#[test]
fn prose_keeps_its_code_and_escapes_the_rest() {
    assert_eq!(prose("@a in `change-1`."), r"\@a in `change-1`\.");
    assert_eq!(prose("a `<b> and `c`"), r"a \`\<b\> and \`c\`");
    assert_eq!(prose("`<a>``<b>`"), r"\`\<a\>\`\`\<b\>\`");
}
