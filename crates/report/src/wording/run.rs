//! Makes the report of a run from its outcome.

use brownout_base::{count, shell_words};
use brownout_journal::{Reply, RunSetup, ServerVersion};
use brownout_verdict::checks::{Reason, Standing, State, no_panic, survives};
use brownout_verdict::doubts::Doubt;
use brownout_verdict::observations::{Crash, ProgramLane, Snapshot, shortened};
use brownout_verdict::{ExpectationOutcome, Judge, ProgramCounts, ProgramOutcome, Verdict};

use super::{doubts, expectations, hints, led_by, nearest, notes};
use crate::stored::{Evidence, ExpectationReport, FaultReport, ProgramReport, RunReport};

impl RunReport {
    /// The verdict as things stand. Before the run has ended, it is never PASS.
    pub fn of(judge: &Judge) -> Self {
        let (seen, outcome) = (judge.observations(), judge.outcome());
        let crash = seen.crashes.first();
        let expectations: Vec<_> =
            outcome.expectations.iter().filter_map(|it| expectation(it, crash)).collect();
        let decisive = expectations.iter().find(|it| it.verdict == outcome.verdict);
        let summary = match (&outcome.doubt, decisive) {
            (Some(doubt), _) => doubts::doubt(doubt),
            (_, Some(it)) if it.verdict != Verdict::Pass => format!("{}: {}", it.name, it.detail),
            _ => "every expectation held".into(),
        };
        let faults = judge.rules().enumerate().map(|(index, (rule, _, hits))| FaultReport {
            name: rule.name.clone(),
            target: rule.target.clone(),
            inject: rule.inject.name().into(),
            hits,
            nearest_traffic: if hits == Some(0) {
                nearest::traffic(index, seen)
            } else {
                Vec::new()
            },
        });
        let mut programs: Vec<_> = outcome.programs.iter().map(program).collect();
        programs.sort_by_key(|program| std::cmp::Reverse(program.verdict));
        let lanes = outcome
            .programs
            .iter()
            .map(|it| ProgramLane { name: expectations::program(&it.name), ..it.lane.clone() });
        let mut timeline = seen.timeline();
        timeline.programs.extend(lanes);
        Self {
            profile: judge.setup().profile.name.clone(),
            instance: None,
            seed: judge.setup().seed,
            verdict: outcome.verdict,
            summary,
            judged_on: Some(outcome.judged_on),
            weakness: seen
                .work
                .weakness
                .as_ref()
                .map(super::work::weakness)
                .or(notes::unserved(&seen.egress)),
            seconds: seen.run.clock().0.as_secs_f64(),
            clock: seen.clock.first().cloned(),
            faults: faults.collect(),
            expectations,
            programs,
            notes: notes::notes(seen, &outcome).into_iter().chain(servers(judge.setup())).collect(),
            egress: seen.egress.clone(),
            subject_broken: matches!(outcome.doubt, Some(Doubt::Broken(_))),
            panicked_in: crash.and_then(Crash::function).map(Into::into),
            command: command(judge.setup()),
            timeline: Some(timeline),
        }
    }
}

fn servers(RunSetup { servers, .. }: &RunSetup) -> Option<String> {
    let named = servers.iter().map(|ServerVersion { program, version, feature_gates }| {
        let gates = feature_gates.iter().map(|(gate, is_on)| format!(" ({gate}={is_on})"));
        format!("{program} {version}{}", String::from_iter(gates))
    });
    (!servers.is_empty()).then(|| format!("The cluster ran {}.", Vec::from_iter(named).join(", ")))
}

fn command(RunSetup { command, seed, .. }: &RunSetup) -> Option<String> {
    let (own, subject) =
        command.split_at(command.iter().position(|word| word == "--").unwrap_or(command.len()));
    let seed = ["--seed".into(), seed.to_string()];
    (!command.is_empty()).then(|| shell_words(&[own, &seed, subject].concat()))
}

/// One that is waived has none.
fn expectation(outcome: &ExpectationOutcome, crash: Option<&Crash>) -> Option<ExpectationReport> {
    let ExpectationOutcome { name, standing, snapshot } = outcome;
    let mut detail = detail(standing, "undecided: ");
    let mut evidence = snapshot.clone().map(evidence);
    let blames_crash = matches!(
        standing.reason,
        Reason::NoPanic(no_panic::Reason::Crashed(..))
            | Reason::Survives(survives::Reason::Exited { crashed: true, .. })
    );
    // A stack trace comes after the line that settles the verdict.
    if let Some((evidence, crash)) = evidence.as_mut().zip(crash).filter(|_| blames_crash) {
        let quote = format!("{}{}", crash.line, led_by(", in ", crash.frame()));
        detail = format!("{detail}: {quote}");
        evidence.last_words.retain(|line| !quote.starts_with(line.as_str()));
        evidence.last_words.push(quote);
    }
    let hint = standing.hint.map(|hint| hints::hint(hint).into());
    Some(ExpectationReport {
        name: name.clone(),
        verdict: standing.state.verdict()?,
        detail,
        evidence,
        hint,
    })
}

fn detail(standing: &Standing, lead_if_open: &str) -> String {
    let why = expectations::standing(standing);
    if standing.state == State::Open {
        format!("{lead_if_open}it was waiting for {why}")
    } else {
        why
    }
}

fn evidence(snapshot: Snapshot) -> Evidence {
    let requests = snapshot.last_requests.iter().map(|(at, call, reply)| {
        let reply = reply.as_ref().map_or("no answer yet".into(), Reply::to_string);
        shortened(&format!("{at}  {call}: {reply}"))
    });
    Evidence {
        at_seconds: snapshot.at.0.as_secs_f64(),
        last_requests: requests.collect(),
        active_faults: snapshot.active_faults,
        ended_faults: snapshot.ended_faults,
        last_words: snapshot.last_words,
    }
}

/// The worst of its processes speaks for a program.
fn program(outcome: &ProgramOutcome) -> ProgramReport {
    let graded = outcome.judged.iter().flatten().map(|it| {
        (it.standing.state.verdict(), format!("{}: {}", it.name, detail(&it.standing, "")))
    });
    let (verdict, detail) = graded.max().unwrap_or_else(|| match outcome.judged.is_empty() {
        true => (None, passing_program(outcome.counts)),
        false => (None, "no expectation applies to what it met".into()),
    });
    ProgramReport { name: expectations::program(&outcome.name), verdict, detail }
}

/// For one that is not judged.
fn passing_program(counts: ProgramCounts) -> String {
    let calls = count(counts.failed_calls, "call", "calls");
    let processes = count(counts.processes, "process", "processes");
    match counts.last_failed_exit {
        _ if counts.processes == 0 => format!("{calls} failed, of sockets that were gone too soon"),
        None => format!("{processes} came and went; {calls} failed"),
        Some(exit) => format!(
            "{processes} came and went; {calls} failed, and {} ended badly: the last {exit}",
            counts.failed_exits
        ),
    }
}
