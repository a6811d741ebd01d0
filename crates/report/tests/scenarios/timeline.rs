//! When rules are active, and what they hit.

use std::time::Duration;

use brownout_journal::Reply;
use brownout_profiles::faults::Direction;
use brownout_rules::{DialMode, delay};
use proptest::prelude::*;

use crate::rig::{Rig, Setup};

fn rule(keys: &str) -> String {
    format!("faults: [{{target: api, {keys}}}]")
}

#[test]
fn skip_and_times_count_only_matches() {
    let rig = Rig::new(&rule(
        "inject: reset, match: {verb: get}, except: {resource: leases}, skip: 1, times: 2",
    ));
    let hits = ["get pods", "list pods", "get leases", "get pods", "get pods", "get pods"]
        .map(|what| rig.is_hit(what));
    assert_eq!(hits, [false, false, false, true, true, false]);
}

#[test]
fn a_seed_gives_the_same_decisions_in_every_release() {
    let decisions = |seed| {
        let rig = Setup { seed, ..Setup::default() }
            .start(&rule("name: a, inject: reset, probability: 0.5"));
        (0..24).map(|_| if rig.is_hit("get pods") { 'x' } else { '.' }).collect::<String>()
    };
    assert_eq!(decisions(7), ".x.x.x..x.xx..x..xx..x.x");
    assert_ne!(decisions(8), decisions(7));
}

#[test]
fn probability_is_the_share_that_is_hit() {
    let rig = Rig::new(&rule("inject: reset, probability: 0.2"));
    assert!((900..1100).contains(&(0..5000).filter(|_| rig.is_hit("get pods")).count()));
}

#[test]
fn the_first_final_fault_wins_and_the_others_spend_nothing() {
    let rig = Rig::new(
        "faults: [{target: api, inject: reset, times: 1}, {target: api, inject: {status: {code: 500}}, times: 1}, \
                  {target: api, inject: {latency: {delay: 1s}}}]",
    );
    let names = || {
        rig.request("get pods").iter().map(|hit| hit.fault().name()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([names(), names(), names()], ["reset latency", "status latency", "latency"]);
}

#[test]
fn a_trigger_starts_the_clock_once_and_closes_the_door_at_once() {
    let mut rig = Rig::new(
        "faults: [{name: a, target: api, inject: refuse, trigger: {verb: watch}, for: 2s}, \
                  {target: api, inject: reset, trigger: {rule: a}, after: 5s, for: 1s}]",
    );
    let switch = rig.switch.clone();
    rig.at(10.0).request("list pods");
    assert_eq!(*switch.state.lock().unwrap(), DialMode::Open);
    let _watch = rig.watch("pods");
    assert_eq!(*switch.state.lock().unwrap(), DialMode::Refusing);
    rig.at(11.0).dial();
    let _again = rig.at(12.0).watch("pods");
    assert_eq!(*switch.state.lock().unwrap(), DialMode::Open);
    assert_eq!(
        [15.9, 16.5, 17.1].map(|time| rig.at(time).is_hit("get pods")),
        [false, true, false]
    );
}

#[test]
fn a_trigger_on_a_code_waits_for_that_response() {
    let rig = Rig::new(&rule("inject: reset, trigger: {code: 4*, outcome: failed}"));
    assert!(!rig.is_hit("get pods") && !rig.is_hit("get pods"));
    rig.open("get pods").end(Reply::answer(false, 404));
    assert!(rig.is_hit("get pods"));
}

#[test]
fn refuse_beats_blackhole() {
    let mut rig = Rig::new(
        "faults: [{target: api, inject: blackhole, for: 3s}, {target: api, inject: refuse, after: 1s, for: 1s}]",
    );
    let states = [0.5, 1.5, 2.5, 3.5].map(|time| *rig.at(time).switch.state.lock().unwrap());
    assert_eq!(states, [DialMode::Silent, DialMode::Refusing, DialMode::Silent, DialMode::Open]);
}

#[test]
fn running_out_of_times_releases_nothing() {
    let mut rig = Rig::new(&rule("inject: hang, times: 1, for: 5s"));
    let hit = rig.request("get pods").remove(0);
    assert!(!rig.at(4.0).is_hit("get pods") && !hit.is_over());
    rig.at(5.0);
    assert!(hit.is_over());
}

#[tokio::test(start_paused = true)]
async fn what_is_never_released_is_torn_down_only_by_a_clear() {
    let mut rig = Rig::new(&rule("inject: hang, for: 1s, release: never"));
    let hit = rig.request("get pods").remove(0);
    rig.at(2.0);
    assert!(tokio::time::timeout(Duration::from_secs(600), hit.hold()).await.is_err());
    rig.engine.clear(None);
    assert!(!hit.hold().await);
}

#[tokio::test(start_paused = true)]
async fn delays_add_up_and_end_with_their_window() {
    let rig = Rig::new(
        "faults: [{target: api, inject: {latency: {delay: 2s}}}, {target: api, inject: {latency: {delay: 3s, direction: both}}}]",
    );
    let hits = rig.request("get pods");
    let start = tokio::time::Instant::now();
    delay(&hits, start, |hit| hit.latency(Direction::Downstream, 0)).await;
    assert_eq!(start.elapsed(), Duration::from_secs(5));
    assert_eq!(hits[0].latency(Direction::Upstream, 0), Duration::ZERO);
    let clear = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        rig.engine.clear(None);
    };
    tokio::join!(
        delay(&hits, tokio::time::Instant::now(), |hit| hit.latency(Direction::Downstream, 0)),
        clear
    );
    assert_eq!(start.elapsed(), Duration::from_secs(6));
}

#[test]
fn jitter_spreads_evenly_around_the_delay() {
    let hit = Rig::new(&rule("inject: {latency: {delay: 100ms, jitter: 40ms}}"))
        .request("get pods")
        .remove(0);
    let millis: Vec<_> =
        (0..2000).map(|nth| hit.latency(Direction::Downstream, nth).as_millis()).collect();
    assert_eq!((millis.iter().min(), millis.iter().max()), (Some(&60), Some(&139)));
}

#[test]
fn a_ttl_ends_an_endless_rule() {
    let mut rig = Rig::new(&rule("inject: reset"));
    rig.engine.start(rig.run, Duration::ZERO, Some(Duration::from_secs(3)));
    assert_eq!([2.9, 3.0].map(|time| rig.at(time).is_hit("get pods")), [true, false]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_rule_is_active_exactly_inside_its_windows(after in 0..5u32, length in 1..4u32, gap in 1..4u32, repeat in 1..5u32) {
        let every = length + gap;
        let mut rig = Rig::new(&rule(&format!("inject: reset, after: {after}s, for: {length}s, every: {every}s, repeat: {repeat}")));
        for second in 0..40u32 {
            let inside = second.checked_sub(after).is_some_and(|since| since / every < repeat && since % every < length);
            prop_assert_eq!(rig.at(second.into()).is_hit("get pods"), inside, "at {} s", second);
        }
    }
}

#[test]
fn a_stream_that_sat_through_a_window_is_hit_once_if_the_fault_would_have_lasted() {
    for (fault, is_hit) in
        [("watchClose", true), ("watchStall, release: never", true), ("watchStall", false)]
    {
        let mut rig = Rig::new(&rule(&format!("inject: {fault}, after: 1s, for: 1ms")));
        let open = rig.watch("pods");
        let unanswered = rig.open("watch secrets");
        rig.at(2.0);
        unanswered.opened(Reply::OK);
        let hits = [&open, &open, &unanswered, &rig.watch("nodes")]
            .map(|flow| flow.decide(|_| true).len());
        assert_eq!(hits, [usize::from(is_hit), 0, 0, 0], "{fault}");
    }
}
