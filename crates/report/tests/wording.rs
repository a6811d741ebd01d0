//! Holds the wording of reports. After a change, run with `INSTA_UPDATE=always` and read the diff.

use brownout_journal::fake::{FakeRun, RUN, call, injected};
use brownout_journal::{
    Call, Egress, Event, LeaseClaim, Record, Rejection, Reply, Task, WorkStage,
};
use brownout_report::{RunReport, record_summary};
use brownout_verdict::Verdicts;
use insta::assert_snapshot;

const EVERYTHING: &str = "survives, noPanic, recovers, retries, backsOff, honorsRetryAfter, \
    listsAgain, stepsDown, reconciles, converges: {command: c}, holds: {command: c}, \
    sees: {match: {verb: list}}, never: {match: {verb: delete}}";
const RECONCILES: usize = 8;
const CONVERGES: Task = Task::Converges(9);
const HOLDS: Task = Task::Holds(10);

fn text(records: Vec<Record>) -> String {
    let mut verdicts = Verdicts::default();
    records.iter().for_each(|record| _ = verdicts.observe(record));
    RunReport::of(verdicts.judge(RUN).expect("the run was armed")).to_text(|_, word| word)
}

/// A leader that meets an expired watch and a 429.
fn faulted() -> FakeRun {
    let lease = Some(LeaseClaim { holder: None, seconds: Some(5) });
    FakeRun::expecting(EVERYTHING)
        .work(WorkStage::Available)
        .exchange(Call { lease, ..call("update leases") }, Reply::answer(true, 200))
        .at(1.0)
        .fault_starts()
        .fails("watch pods", 410)
        .exchange(call("get nodes"), Reply { retry_after_seconds: Some(2), ..injected(429) })
}

fn given() -> WorkStage {
    WorkStage::Given { expectation: RECONCILES, what: "a copy of a".into(), name: None }
}

fn sound() -> Vec<Record> {
    (faulted().at(11.0).fault_ends().at(12.0))
        .succeeds("get nodes")
        .succeeds("list pods")
        .succeeds("watch pods")
        .work(given())
        .at(13.0)
        .work(WorkStage::ActedOn { expectation: RECONCILES, call: "create pods".into() })
        .command(CONVERGES, 0, "")
        .command(HOLDS, 0, "")
        .end()
}

#[test]
fn a_sound_subject() {
    assert_snapshot!(text(sound()));
}

#[test]
fn a_subject_that_fails_everything() {
    let hot_loop = |run: FakeRun, nth| run.at(4.0 + f64::from(nth) / 20.0).fails("get nodes", 500);
    let run = (0..25).fold(faulted().at(1.5).fails("get nodes", 500), hot_loop);
    let run = (run.at(8.0).succeeds("delete pods").at(11.0).fault_ends())
        .work(given())
        .command(CONVERGES, 1, "not ready")
        .command(HOLDS, 1, "two leaders")
        .at(90.0)
        .says("panic: assignment to entry in nil map")
        .exits(2)
        .work(WorkStage::Control { expectation: RECONCILES, reacted: true });
    assert_snapshot!(text(run.end()));
}

#[test]
fn a_run_that_ends_too_soon() {
    assert_snapshot!(text(faulted().at(2.0).end()));
}

#[test]
fn a_rule_that_hits_nothing() {
    let run = FakeRun::expecting(EVERYTHING).succeeds("get pods").at(1.0).fault_starts();
    assert_snapshot!(text(run.at(11.0).fault_ends().end()));
}

#[test]
fn doubts_and_notes() {
    let upstream = call("get pods").upstream;
    let run = (FakeRun::expecting("survives, noPanic, recovers").fault_starts())
        .fails("get pods", 503)
        .at(10.0)
        .fault_ends()
        .record(Event::Upstream { target: "api".into(), upstream, reachable: false })
        .at(90.0)
        .record(Event::Gap { target: None, reason: "records were lost".into() })
        .record(Event::Egress { run: RUN, what: Egress::Barred { host: "vault:443".into() } })
        .record(Event::Egress { run: RUN, what: Egress::Unresolved { host: "gone".into() } });
    assert_snapshot!(text(run.end()));
}

#[test]
fn broken_subjects() {
    let run = || FakeRun::expecting("survives");
    let refused = |rejection| {
        let reply = Reply { rejection: Some(rejection), ..Reply::answer(false, 403) };
        run().exchange(call("create pods"), reply)
    };
    let runs = [
        run().says("error: port 9443 is taken").exits(1),
        refused(Rejection::MissingPermission),
        refused(Rejection::UnknownResource),
    ];
    assert_snapshot!(runs.map(|run| text(run.end())).join("\n"));
}

#[test]
fn one_shot_subjects() {
    let run = |expect| FakeRun::expecting(expect).fault_starts().fails("get pods", 503).at(0.5);
    let runs = [
        run("succeeds").exits(0),
        run("fails: {output: timeout}").says("bye").exits(1),
        run("succeeds: {within: 100ms}"),
    ];
    assert_snapshot!(runs.map(|run| text(run.end())).join("\n"));
}

#[test]
fn records_in_one_line() {
    let mut verdicts = Verdicts::default();
    let line = |it: &Record| record_summary(&it.event, verdicts.observe(it).as_deref());
    assert_snapshot!(Vec::from_iter(sound().iter().map(line)).join("\n"));
}
