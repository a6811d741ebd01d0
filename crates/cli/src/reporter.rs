//! Shows what the libraries tell: a line for each turn of events, and on a terminal a live progress line.

use std::time::Duration;

use brownout_base::printable;
use brownout_conductor::{Activity, Update, Updates};
use brownout_journal::Event;
use brownout_server::Entry;
use brownout_verdict::Progress;
use console::style;

use crate::terminal;

const BAR_WIDTH: usize = 30;

pub fn updates() -> Updates {
    Updates::to(show)
}

/// For a command whose standard output is read by a program.
pub fn updates_with_verdicts_as_notes() -> Updates {
    Updates::to(show_with_verdicts_as_notes)
}

/// One progress bar and the findings. A log gets a line for each tenth of the cases.
pub fn updates_of_exploration(is_verbose: bool) -> Updates {
    Updates::to(move |update| match update {
        Update::CaseDecided { done, total, time_left, .. } if !is_verbose => {
            let share = |parts: usize, done: usize| (parts * done / total.max(1)).min(parts);
            let minutes = time_left.as_secs().div_ceil(60);
            let line = format!("{done}/{total} cases, about {minutes} min left");
            if terminal::can_redraw() {
                let bar = "#".repeat(share(BAR_WIDTH, done));
                terminal::progress(&format!("[{bar:BAR_WIDTH$}] {line}"));
            } else if share(10, done) > share(10, done.saturating_sub(1)) {
                note(&line);
            }
        }
        other => show_with_verdicts_as_notes(other),
    })
}

fn show_with_verdicts_as_notes(update: Update<'_>) {
    match update {
        Update::Verdict(report) => terminal::note(report.to_text(|_, word| word)),
        other => show(other),
    }
}

fn show(update: Update<'_>) {
    match update {
        Update::Note(text) => note(text),
        Update::Waiting(text) => terminal::progress(text),
        Update::WaitEnded => terminal::clear_progress(),
        Update::Failure(error) => terminal::error(error),
        Update::Output(line) => _ = terminal::print(line),
        Update::AwaitingRemoval(leftover) => {
            note(&format!("waiting for the removal of {leftover}; a second Ctrl-C leaves it"))
        }
        Update::RunBegan { profile, seed } => terminal::note(format!(
            "{} (seed {seed})",
            style(printable(profile)).for_stderr().bold()
        )),
        Update::Happened { since_zero, entry } => terminal::note(event_line(since_zero, entry)),
        Update::Progressed { progress, activity } => {
            terminal::progress(&progress_line(progress, activity))
        }
        Update::RunEnded => terminal::note(""),
        Update::Verdict(report) => terminal::verdict(report),
        Update::CaseDecided { done, total, time_left, case } => note(&format!(
            "[{done:>3}/{total}, about {:>2} min of work left]  {:12}  {}",
            time_left.as_secs().div_ceil(60),
            case.result.word(),
            printable(&case.title())
        )),
        Update::Found(finding) => terminal::note(finding.announcement()),
    }
}

fn note(text: &str) {
    terminal::note(Vec::from_iter(text.split('\n').map(printable)).join("\n"));
}

fn event_line(since_zero: Option<Duration>, entry: &Entry) -> String {
    let time = since_zero.map(|time| format!("{:6.1} s  ", time.as_secs_f64())).unwrap_or_default();
    let summary = style(printable(&entry.summary())).for_stderr();
    let is_output = matches!(entry.record.event, Event::SubjectOutput { .. });
    format!("{time}{}", if is_output { summary.dim() } else { summary })
}

fn progress_line(progress: &Progress, activity: &Activity) -> String {
    let Activity { active_faults, calls, failed_calls } = activity;
    let faults = String::from_iter(active_faults.iter().map(|(name, hits)| match hits {
        Some(hits) => format!("[{name}: {hits}] "),
        None => format!("[{name}] "),
    }));
    let waiting_for = brownout_report::waiting_for(progress).unwrap_or_default();
    format!(
        "{:6.1} s  {faults}{calls} calls, {failed_calls} failed; waiting for {waiting_for}",
        progress.elapsed.as_secs_f64()
    )
}
