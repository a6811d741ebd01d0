//! The conductor, on a subject that only notes what is asked of it, and a clock that waits for nobody.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_journal::{Event, RunId, Task};
use brownout_profiles::Step;
use brownout_project::profiles::{Found, Source, load_sources};
use brownout_report::RunReport;
use brownout_server::Entry;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::*;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Script {
    /// The judge's answers, in turn. After them it is done, unless it is `endless`.
    due: VecDeque<Due>,
    endless: bool,
    is_broken: bool,
    /// The calls that fail.
    failing: &'static [&'static str],
    calls: Vec<String>,
}

#[derive(Clone)]
struct Fake(Rc<RefCell<Script>>);

struct FakeTrial(Fake, Ground);

struct NoTraffic;

impl Fake {
    fn call(&self, call: impl Into<String>) -> Result<(), Error> {
        let (call, script) = (call.into(), &mut *self.0.borrow_mut());
        script.calls.push(call.clone());
        let failing = script.failing.iter().find(|failing| call.starts_with(**failing));
        failing.map_or(Ok(()), |failing| Err(Error::internal(failing)))
    }

    fn report(&self) -> RunReport {
        let report = json!({
            "profile": "p", "seed": 0, "verdict": "pass", "summary": "it lacks a variable", "seconds": 0,
            "faults": [], "expectations": [], "notes": [], "subjectBroken": self.0.borrow().is_broken,
        });
        serde_json::from_value(report).unwrap()
    }
}

impl Subject for Fake {
    type Trial<'a> = FakeTrial;

    async fn prepare<'a>(&'a mut self, plan: &'a Plan) -> Result<Option<FakeTrial>, Error> {
        self.call(format!("prepare {:?}", plan.purpose))?;
        Ok(Some(FakeTrial(self.clone(), Ground::new(None, Arc::new(NoTraffic), Vec::new()))))
    }

    fn declare_unfit(&mut self, _: &Plan, reason: &str) -> Result<RunReport, Error> {
        self.call(format!("unfit: {reason}")).map(|()| self.report())
    }
}

impl Trial for FakeTrial {
    type Run = Fake;

    fn ground(&self) -> &Ground {
        &self.1
    }

    async fn arm(&self) -> Result<Fake, Error> {
        self.0.call("arm").map(|()| self.0.clone())
    }

    async fn start(&self, _: &Fake, stop: Option<Stop>) -> Result<(), Error> {
        self.0.call(stop.map_or("start".into(), |stop| format!("restart {stop:?}")))
    }

    async fn disturb(&self, run: &Fake, step: &Step) -> Result<bool, Error> {
        self.start(run, Some(Stop::of(step))).await.map(|()| true)
    }

    async fn watch(&self, _: &Fake) -> Error {
        sleep(HOUR).await;
        Error::internal("the cluster died")
    }

    async fn end(
        self,
        run: Option<Fake>,
        ending: Ending,
    ) -> (Option<RunReport>, Result<(), Error>) {
        (run.map(|run| run.report()), self.0.call(format!("end {ending:?}")))
    }
}

impl ArmedRun for Fake {
    fn id(&self) -> RunId {
        1
    }

    async fn due(&self) -> Result<Option<Due>, Error> {
        let script = &mut *self.0.borrow_mut();
        Ok(script.due.pop_front().or(script.endless.then(Due::default)))
    }

    async fn record(&self, event: Event) -> Result<(), Error> {
        let Event::Command { task, .. } = event else { panic!("{event:?}") };
        self.call(format!("done {task:?}"))
    }
}

impl Traffic for NoTraffic {
    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn new_entries(&self) -> Vec<Arc<Entry>> {
        Vec::new()
    }
}

fn profiles(text: &str, count: usize) -> Vec<Found> {
    let source = Source { name: "p".into(), text: text.into() };
    load_sources(&vec![source; count], &Default::default()).unwrap()
}

/// Gives the calls, how many runs were reported, and the error.
async fn conduct(
    script: Script,
    options: Options,
    profiles: &[Found],
    timeout: Option<Duration>,
) -> (String, usize, Option<String>) {
    let fake = Fake(Rc::new(script.into()));
    let outcome = Conductor::new(fake.clone(), options).run_in_turn(profiles, timeout).await;
    let calls =
        fake.0.borrow().calls.join(", ").replace("Listed { runs_after: ", "").replace(" }", "");
    (calls, outcome.report.runs.len(), outcome.error.map(|error| error.to_string()))
}

fn plain(count: usize) -> Vec<Found> {
    profiles("expect: [survives]", count)
}

#[tokio::test(start_paused = true)]
async fn each_profile_is_armed_before_a_fresh_subject_starts() {
    let (calls, runs, error) =
        conduct(Script::default(), Options::default(), &plain(2), None).await;
    let run = "arm, start, end Ended(Finished)";
    assert_eq!((calls, runs, error), (format!("prepare 1, {run}, prepare 0, {run}"), 2, None));
}

#[tokio::test(start_paused = true)]
async fn the_subject_is_started_again_when_the_judge_or_a_step_asks() {
    let step = |index| Due { tasks: vec![Task::Step(index)], restart: false };
    let due = [Due { tasks: Vec::new(), restart: true }, step(0), step(1)].into();
    let profiles = profiles("steps: [restart: true, crash: true]\nexpect: [survives]", 1);
    let (calls, ..) =
        conduct(Script { due, ..Script::default() }, Options::default(), &profiles, None).await;
    let steps = "restart Gracefully, done Step(0), restart Crash, done Step(1)";
    assert_eq!(calls, format!("prepare 0, arm, start, start, {steps}, end Ended(Finished)"));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_stuck_ends_at_its_timeout() {
    let (began, timeout) = (Instant::now(), Duration::from_secs(90));
    let script = Script { endless: true, ..Script::default() };
    let (calls, runs, _) = conduct(script, Options::default(), &plain(1), Some(timeout)).await;
    assert_eq!((&*calls, runs), ("prepare 0, arm, start, end Ended(Timeout)", 1));
    assert_eq!(began.elapsed(), timeout);
}

#[tokio::test(start_paused = true)]
async fn a_request_to_stop_still_ends_the_run() {
    let options = Options::default();
    let stop = options.stop.clone();
    tokio::spawn(async move {
        sleep(Duration::from_secs(1)).await;
        stop.cancel();
    });
    let (calls, runs, _) =
        conduct(Script { endless: true, ..Script::default() }, options, &plain(1), None).await;
    assert_eq!((&*calls, runs), ("prepare 0, arm, start, end Ended(Interrupted)", 1));
}

#[tokio::test(start_paused = true)]
async fn a_failure_beside_the_subject_gives_no_verdict_and_still_cleans_up() {
    let script = Script { endless: true, ..Script::default() };
    let outcome = conduct(script, Options::default(), &plain(2), Some(HOUR * 2)).await;
    assert_eq!(
        outcome,
        ("prepare 1, arm, start, end Aborted".into(), 0, Some("the cluster died".into()))
    );

    let script = Script { failing: &["arm"], ..Script::default() };
    let outcome = conduct(script, Options::default(), &plain(2), None).await;
    assert_eq!(outcome, ("prepare 1, arm, end Aborted".into(), 0, Some("arm".into())));
}

#[tokio::test(start_paused = true)]
async fn work_that_cannot_be_removed_keeps_its_verdict_and_ends_the_suite() {
    let script = Script { failing: &["end"], ..Script::default() };
    let outcome = conduct(script, Options::default(), &plain(2), None).await;
    assert_eq!(
        outcome,
        ("prepare 1, arm, start, end Ended(Finished)".into(), 1, Some("end".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn a_subject_is_rehearsed_once_and_not_faulted_if_it_is_broken() {
    let options = || Options { always_rehearses: true, ..Options::default() };
    let (calls, ..) = conduct(Script::default(), options(), &plain(2), None).await;
    assert!(
        calls.starts_with("prepare Rehearsal") && calls.matches("Rehearsal").count() == 1,
        "{calls}"
    );

    let (calls, runs, _) =
        conduct(Script { is_broken: true, ..Script::default() }, options(), &plain(2), None).await;
    let rehearsal = "prepare Rehearsal, arm, start, end Ended(Finished)";
    assert_eq!((calls, runs), (format!("{rehearsal}, unfit: it lacks a variable"), 1));

    let (calls, ..) =
        conduct(Script::default(), Options { no_control: true, ..options() }, &plain(1), None)
            .await;
    assert!(!calls.contains("Rehearsal"), "{calls}");
}
