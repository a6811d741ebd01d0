//! Why each expectation stands as it does. The words for an open one follow "waiting for".

use std::collections::BTreeSet;
use std::sync::Arc;

use brownout_base::count;
use brownout_journal::{Call, Difference};
use brownout_verdict::Seconds;
use brownout_verdict::checks::recovers::{Lack, Slowness, Wanted};
use brownout_verdict::checks::{self, Common, ProgramName, Reason, Standing};
use brownout_verdict::doubts::Doubt;
use brownout_verdict::observations::CrashKind;

use super::doubts::doubt;
use super::{led_by, long_runs, work};

const PROGRAMS_NAMED: usize = 5;
const WATCHES_NAMED: usize = 3;

/// The reason, with the doubt about it.
pub(super) fn standing(standing: &Standing) -> String {
    let why = reason(&standing.reason);
    let ignored_work =
        matches!(standing.reason, Reason::Reconciles(checks::reconciles::Reason::Ignored { .. }));
    // A doubt about the subject as a whole is said once, in the summary.
    let own =
        standing.doubt.as_deref().filter(|it| !matches!(it, Doubt::Broken(_) | Doubt::Hindered(_)));
    match own {
        Some(it) if it.finds_work_untestable() => format!("it {why}, {}", doubt(it)),
        Some(it) => format!("{why}, but {}", doubt(it)),
        None if ignored_work => format!("{why}, as it does with no faults"),
        None => why,
    }
}

pub(super) fn reason(reason: &Reason) -> String {
    match reason {
        Reason::Common(it) => common(it),
        Reason::Survives(it) => survives(it),
        Reason::NoPanic(it) => no_panic(it),
        Reason::Succeeds(it) => succeeds(it),
        Reason::Fails(it) => fails(it),
        Reason::Recovers(it) => recovers(it),
        Reason::Retries(it) => retries(it),
        Reason::BacksOff(it) => backs_off(it),
        Reason::HonorsRetryAfter(it) => honors_retry_after(it),
        Reason::ListsAgain(it) => lists_again(it),
        Reason::StepsDown(it) => steps_down(it),
        Reason::FailsOver(it) => long_runs::fails_over(it),
        Reason::Rests(it) => long_runs::rests(it),
        Reason::NoLeaks(it) => long_runs::no_leaks(it),
        Reason::Steady(it) => long_runs::steady(it),
        Reason::Always(it) => long_runs::always(it),
        Reason::Sees(it) => sees(it),
        Reason::Never(it) => never(it),
        Reason::Reconciles(it) => work::reconciles(it),
        Reason::Converges(it) => converges(it),
        Reason::Holds(it) => holds(it),
        Reason::EndState(it) => end_state(it),
    }
}

pub(super) fn program(ProgramName { name, is_attributed }: &ProgramName) -> String {
    if *is_attributed { name.clone() } else { format!("{name} (not attributed)") }
}

fn common(common: &Common) -> String {
    use Common::*;
    match common {
        NoSubject => "there was no subject to watch".into(),
        StartNeverCame => "the moment that it counts from never came".into(),
        DialsUnseen => "refused dials cannot be counted without CAP_NET_RAW".into(),
        Programs(all) => {
            let each =
                all.iter().map(|(name, its)| format!("{}: {}", program(name), standing(its)));
            first_few(each.collect(), PROGRAMS_NAMED, "; ", "; and")
        }
        HeldForPrograms(number) => format!("held for {}", count(*number, "program", "programs")),
        TooManyPrograms => "there were too many programs to judge them all".into(),
        NoProgramMetFault => "no program that stays met a fault that this is about".into(),
        NoProgramOutput => "No program's output was read, so a panic shows only as an exit; \
            --unit reads a service's."
            .into(),
        ProgramFinished => "it finished, or was asked to stop".into(),
        CrashLoop { exits, first } => {
            format!("it is in a crash loop, and exited {}; first {}", times(*exits), reason(first))
        }
    }
}

fn survives(reason: &checks::survives::Reason) -> String {
    use checks::survives::Reason::*;
    match reason {
        Running(time) => format!("still running after {time}"),
        Restarted(exits) => {
            format!("lost leadership {}, which is allowed, and runs again", times(*exits))
        }
        AwaitsRestart => "the subject to be started again".into(),
        KilledByProbe { at, detail } => {
            format!("its liveness probe restarted the subject at {at}: {detail}")
        }
        StartedAgain(at) => format!("the subject restarted at {at}"),
        LostLeadership { at, exit, unrenewed } => {
            let after = unrenewed.as_secs_f64().round();
            format!("lost leadership after {after} s without a renewed Lease, and {exit} at {at}")
        }
        Exited { at, exit, .. } if exit.is_success() => {
            format!("the subject {exit} at {at}; if it is meant to finish, pass --job")
        }
        Exited { at, exit, .. } => format!("the subject {exit} at {at}"),
    }
}

fn no_panic(reason: &checks::no_panic::Reason) -> String {
    use checks::no_panic::Reason::*;
    match reason {
        NoCrash => "no crash signature in its output".into(),
        OutputNotRecorded => "the subject's output was not recorded".into(),
        Crashed(kind, at) => {
            let crash = match kind {
                CrashKind::GoPanic => "Go panic",
                CrashKind::RecoveredGoPanic => "recovered Go panic",
                CrashKind::GoCrash => "Go crash",
                CrashKind::RustPanic => "Rust panic",
                CrashKind::RustAbort => "Rust abort",
                CrashKind::JavaException => "uncaught Java exception",
                CrashKind::JavaCrash => "Java crash",
                CrashKind::PythonException => "uncaught Python exception",
                CrashKind::PythonCrash => "Python crash",
            };
            format!("{crash} at {at}")
        }
    }
}

fn succeeds(reason: &checks::succeeds::Reason) -> String {
    use checks::succeeds::Reason::*;
    match reason {
        AwaitsExit => "the subject to exit".into(),
        Exited(exit, at) => format!("the subject {exit} at {at}"),
        StillRunning(time) => format!("the subject was still running after {time}"),
    }
}

fn fails(checks::fails::Reason { exit, at, flaw }: &checks::fails::Reason) -> String {
    use checks::fails::Flaw::*;
    let flaw = flaw.as_ref().map(|flaw| match flaw {
        Succeeded => "and reported no failure".into(),
        Killed => "instead of exiting by itself".into(),
        OutputNotRecorded => "but not all of its output was recorded".into(),
        NoLineMatches(pattern) => format!("but no line of its output matches `{pattern}`"),
    });
    format!("the subject {exit} at {at}{}", led_by(", ", flaw))
}

fn recovers(reason: &checks::recovers::Reason) -> String {
    use checks::recovers::Reason::*;
    match reason {
        AwaitsEndOfFaults => "the faults to end".into(),
        AwaitsSuccess(it) => format!("a {} to succeed", success(it)),
        AwaitsWatches(missing) => format!("watches to open again: {}", watches(missing)),
        AwaitsSteadyWatches => "watches to stay open".into(),
        AwaitsRenewal => "a short watch to be renewed".into(),
        BackAtWork { took, watches: 0, .. } => format!("back at work {took} after the fault ended"),
        BackAtWork { took, watches, .. } => {
            let watches = count(*watches, "watch", "watches");
            format!("back at work {took} after the fault ended, with {watches} open again")
        }
        Slower { first, latest } => format!(
            "it got slower with each round: its first pause was {first}, and its latest {latest}"
        ),
        OnlyListens => "nothing that failed was left undone, and its watches are open".into(),
        ProgramUnharmed => "everything that a fault made fail has succeeded since".into(),
        LookupsAnswered => "every lookup that a fault hit got its answer".into(),
        JobFinished => "the job finished with nothing left undone".into(),
        NothingHit => "no fault hit anything, so there was nothing to recover from".into(),
        ExitedFirst => "the subject exited before it could show a recovery".into(),
        Silent(time) => format!(
            "nothing was left undone, but the subject sent no request in the {time} after the fault"
        ),
        Stuck(it, None) => lack(it),
        Stuck(it, Some(Slowness::BacksOffUntil(until))) => lack(it) + &doubling(*until),
        Stuck(it, Some(Slowness::LongWatch(timeout))) => {
            format!("{}; it may only be slow, since it asked for a watch of {timeout}", lack(it))
        }
    }
}

fn lack(lack: &Lack) -> String {
    match lack {
        Lack::Success { wanted, after } => {
            format!("no {} succeeded within {after} after the fault ended", success(wanted))
        }
        Lack::Reply { call, after } => {
            format!("it still waits for the reply to {call}, {after} after the fault ended")
        }
        Lack::Watches { missing, after } => {
            format!("not open again {after} after the fault ended: {}", watches(missing))
        }
        Lack::LapsedWatches { missing, at, after } => {
            let missing = watches(missing);
            format!("came back, but ended at {at} and was not open again {after} later: {missing}")
        }
    }
}

fn success(wanted: &Wanted) -> String {
    let what = match wanted {
        Wanted { is_connection: true, .. } => "connection",
        Wanted { must_match: true, .. } => "matching request",
        _ => "request",
    };
    wanted.target.as_ref().map_or(what.into(), |target| format!("{what} to `{target}`"))
}

fn watches(calls: &[Arc<Call>]) -> String {
    let distinct = BTreeSet::from_iter(calls.iter().map(ToString::to_string));
    first_few(Vec::from_iter(distinct), WATCHES_NAMED, ", ", " and")
}

fn doubling(until: Seconds) -> String {
    format!("; it is slow: its pauses double, so it may take until {until}")
}

fn retries(reason: &checks::retries::Reason) -> String {
    use checks::retries::Reason::*;
    match reason {
        AwaitsFailure => "something to fail".into(),
        AwaitsRepeat(call) => format!("{call} to be tried again"),
        NothingFailed => "nothing failed that it could have tried again".into(),
        Repeated { calls } => {
            format!("tried again: {} that failed", count(*calls, "call", "calls"))
        }
        NotRepeated { call, failed, repeats, at_least, within, slow_until } => {
            let tried = match (*repeats as usize, at_least) {
                (0, _) => "was not tried again".into(),
                (n, Some(at_least)) => format!("was tried again only {n} of {at_least} times"),
                (n, None) => format!("after {} was not tried again", count(n, "repeat", "repeats")),
            };
            let when =
                within.map_or("before the subject exited".into(), |it| format!("within {it}"));
            let slow = led_by("", slow_until.map(doubling));
            format!("{call} failed at {failed} and {tried} {when}{slow}")
        }
    }
}

fn backs_off(reason: &checks::backs_off::Reason) -> String {
    use checks::backs_off::Reason::*;
    match reason {
        AwaitsRepeats => "enough repeats to measure their rate".into(),
        FaultTooShort(least) => {
            format!("a rate needs a fault that lasts {least} beyond the first failure")
        }
        WithinLimit { rate, limit } => {
            format!("at most {rate:.1} repeats a second, and the limit is {limit}")
        }
        TooFast { call, at, rate, limit, watches, objects } => {
            let dialers = match (watches, objects) {
                (0 | 1, 0) | (0, 1) => None,
                (_, 0) => Some(format!("{watches} watches")),
                _ => Some(format!("{} watches and objects of work", watches + objects)),
            };
            let each = led_by(" for each of ", dialers);
            format!(
                "{call} was repeated {rate:.1} times a second at {at}, and the limit is {limit}{each}"
            )
        }
    }
}

fn honors_retry_after(reason: &checks::honors_retry_after::Reason) -> String {
    use checks::honors_retry_after::Reason::*;
    match reason {
        AwaitsHeader => "a response with Retry-After".into(),
        AwaitsPause => "the time in Retry-After to pass".into(),
        NeverTold => "no response carried Retry-After; set `retryAfter` on a `status` fault".into(),
        Waited { times: told } => format!("was told to wait {}, and did", times(*told)),
        TooSoon { call, told, waited } => {
            format!("{call} was told to wait {told}, and came back after {} ms", waited.as_millis())
        }
    }
}

fn lists_again(reason: &checks::lists_again::Reason) -> String {
    use checks::lists_again::Reason::*;
    match reason {
        AwaitsExpiry => "a watch to expire".into(),
        AwaitsList(watch) => format!("the objects of {watch} to be read again"),
        NoWatchExpired => "no watch expired".into(),
        ReadAgain { watches } => format!(
            "read everything again after {}",
            count(*watches, "expired watch", "expired watches")
        ),
        NotReadAgain { watch, expired, within } => format!(
            "{watch} expired at {expired}, and its objects were not read again within {within}"
        ),
    }
}

fn steps_down(reason: &checks::steps_down::Reason) -> String {
    use checks::steps_down::Reason::*;
    match reason {
        AwaitsLease => "the subject to win a Lease".into(),
        AwaitsExpiry => "its Lease to run out".into(),
        WroteAsStandby { call, at } => {
            format!("replica {} made {call} at {at}, while another held the Lease", call.replica())
        }
        NoLease => "the subject held no Lease".into(),
        NoDuration => "no write of its Lease said how long it lasts".into(),
        NeverRanOut => "its Lease never ran out".into(),
        SilentSince(at) => format!("wrote nothing after its Lease ran out at {at}"),
        SilentUntilExit(at) => format!("wrote nothing without its Lease, and exited at {at}"),
        SilentUntilRegained => "wrote nothing until it had its Lease again".into(),
        Wrote { call, at, late } => format!("{call} came at {at}, {late} after its Lease ran out"),
    }
}

fn sees(reason: &checks::sees::Reason) -> String {
    use checks::sees::Reason::*;
    match reason {
        AwaitsRequest => "a matching request".into(),
        AwaitsEndOfCount => "the time in which requests are counted to end".into(),
        Appeared(call, at) => format!("{call} at {at}"),
        WithinLimit { seen, limit } => {
            let seen = count(*seen, "matching request", "matching requests");
            format!("{seen}, and the limit is {limit}")
        }
        OneTooMany { call, at, limit } => {
            format!("{call} at {at} is one more than the limit of {limit}")
        }
        ClientUnknown => {
            "on the local cluster's etcd, the subject's calls look like the API server's".into()
        }
        NoneBetween(from, to) => format!("no matching request appeared between {from} and {to}"),
    }
}

fn never(reason: &checks::never::Reason) -> String {
    use checks::never::Reason::*;
    match reason {
        AwaitsStart => "the moment that `never` counts from".into(),
        NeverAppeared => "no matching request appeared".into(),
        BanLifted(call, at) => format!("nothing matched before {call} at {at}"),
        Appeared(call, at) => format!("{call} appeared at {at}"),
        AppearedTooEarly(call, at) => {
            format!("{call} appeared at {at}, before what it had to wait for")
        }
    }
}

fn converges(reason: &checks::converges::Reason) -> String {
    use checks::converges::Reason::*;
    match reason {
        AwaitsSuccess => "the command of `converges` to succeed".into(),
        Succeeded(after) => format!("the command succeeded after {after}"),
        FirstRunTooLate => {
            "the command succeeded, but it was first run after the time was up".into()
        }
        NotRunnable { output } => format!("the command could not be run: {output}"),
        NeverSucceeded { within, exit, output } => format!(
            "the command did not succeed within {within}; its last run {exit}{}",
            said(output)
        ),
    }
}

fn holds(reason: &checks::holds::Reason) -> String {
    use checks::holds::Reason::*;
    match reason {
        AwaitsPoll => "the command of `holds` to be run".into(),
        Succeeded { times: polls } => format!("the command succeeded {} in a row", times(*polls)),
        Failed { at, exit, output } => format!("the command {exit} at {at}{}", said(output)),
        NotRunnable { exit, output } => {
            format!("the command could not be run: it {exit}: {output}")
        }
    }
}

fn end_state(reason: &checks::end_state::Reason) -> String {
    use checks::end_state::Reason::*;
    match reason {
        AwaitsStage(stage) => format!("the stage `{stage}` to end"),
        Same { stages } => {
            format!("as in a clean run, through {}", count(*stages, "stage", "stages"))
        }
        Recorded { stages } => format!("recorded, through {}", count(*stages, "stage", "stages")),
        Different { stage: None, differences } => Difference::summary(differences),
        Different { stage: Some(stage), differences } => {
            format!("after `{stage}`, {}", Difference::summary(differences))
        }
        NotCompared(why) => why.clone(),
    }
}

fn times(number: usize) -> String {
    count(number, "time", "times")
}

/// A command's output after a colon, if there is any.
fn said(output: &str) -> String {
    format!(": {output}").trim_end_matches([':', ' ']).into()
}

fn first_few(all: Vec<String>, shown: usize, comma: &str, and: &str) -> String {
    match all.len().saturating_sub(shown) {
        0 => all.join(comma),
        more => format!("{}{and} {more} more", all[..shown].join(comma)),
    }
}
