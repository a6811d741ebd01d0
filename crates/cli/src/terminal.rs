//! Writes to the terminal. A closed pipe is no reason to stop half-way, or to panic.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::sync::OnceLock;

use brownout_base::{Error, printable};
use brownout_report::{Report, RunReport};
use brownout_verdict::Verdict;
use console::{Style, Term, style};

static OUTPUT_FAILURE: OnceLock<std::io::Error> = OnceLock::new();

/// To standard output. Returns whether anyone still reads it.
pub fn print(text: impl Display) -> bool {
    let written = writeln!(std::io::stdout(), "{text}");
    let is_read = written.is_ok();
    if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        let _ = OUTPUT_FAILURE.set(error);
    }
    is_read
}

/// Fails if some of the standard output was lost, other than by a reader that had read enough.
pub fn check_output() -> Result<(), Error> {
    OUTPUT_FAILURE.get().map_or(Ok(()), |error| Err(unwritten(error)))
}

fn unwritten(error: &std::io::Error) -> Error {
    Error::environment(
        format!("cannot write the output: {error}"),
        "check what reads it, and that its disk has room",
    )
}

/// For output that is a command's whole result, and must not be cut short in silence.
pub fn print_whole(text: &str) -> Result<(), Error> {
    let written =
        std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush());
    written.map_err(|error| unwritten(&error))
}

/// To standard error, over the progress line if there is one.
pub fn note(text: impl Display) {
    clear_progress();
    let _ = writeln!(std::io::stderr(), "{text}");
}

pub fn error(error: &impl Display) {
    let lines: Vec<_> = error.to_string().lines().map(printable).collect();
    note(format!("{} {}", style("error:").for_stderr().red().bold(), lines.join("\n")));
}

/// The terminal, if it can redraw a line.
fn terminal() -> Option<Term> {
    Some(Term::stderr()).filter(|term| term.is_term() && !console::is_dumb())
}

pub fn can_redraw() -> bool {
    terminal().is_some()
}

/// Redraws the last line of a terminal. Elsewhere it does nothing.
pub fn progress(text: &str) {
    if let Some(term) = terminal() {
        let line = printable(text);
        let line = console::truncate_str(&line, usize::from(term.size().1).saturating_sub(1), "…");
        let _ = term.write_str(&format!("\r{}\x1b[K", style(line).for_stderr().cyan()));
    }
}

pub fn clear_progress() {
    let _ = terminal().map(|term| term.clear_line());
}

fn paint(verdict: Verdict, word: String) -> String {
    let colour = match verdict {
        Verdict::Pass => Style::new().green(),
        Verdict::Fail => Style::new().red(),
        Verdict::Inconclusive => Style::new().yellow(),
    };
    colour.bold().apply_to(word).to_string()
}

pub fn verdict(report: &RunReport) {
    clear_progress();
    print(report.to_text(paint));
}

/// Rows with their columns lined up.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| printable(cell))).collect();
    let width = |column: usize| {
        rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| console::pad_str(cell, width, console::Alignment::Left, None))
            .collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// One line for each of several runs, and the verdict on them all.
pub fn overview(report: &Report) {
    if report.runs.len() > 1 {
        let rows =
            report.runs.iter().map(|run| [run.title(), run.verdict.to_string(), run.cause()]);
        let rows: Vec<_> =
            [["PROFILE", "VERDICT", "CAUSE"].map(String::from)].into_iter().chain(rows).collect();
        let caveat = report.caveat().map(|caveat| format!(", {caveat}")).unwrap_or_default();
        print(format!(
            "{}\n\n{} overall{caveat}",
            table(&rows),
            paint(report.verdict, report.verdict.to_string())
        ));
    }
    report.shortfall().filter(|_| !report.runs.is_empty()).map(print);
}
