//! Dials that a blackhole leaves unanswered. The kernel sends their SYNs again in real time, so its schedule is
//! kept here on the subject's clock: once the fault is over, time is skipped only up to the next SYN.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use brownout_journal::{Call, Event, Kind, RuleRef};
use brownout_profiles::faults::Connections;
use brownout_profiles::{Fault, Profile, Rule};

const FIRST_SYN_TIMEOUT: Duration = Duration::from_secs(1);
/// The kernel gives a dial up after two minutes, which it would not do in time that is skipped.
const LONGEST_BLACKHOLE: Duration = Duration::from_secs(60);

/// The one rule that turns dials away, if it is a single short blackhole of new connections.
pub(super) fn short_blackhole(profile: &Profile) -> Option<&Rule> {
    let closers = profile.faults.iter().filter(|rule| rule.inject.closes_endpoint());
    let [rule] = Vec::from_iter(closers)[..] else { return None };
    let is_short = rule.length.is_some_and(|length| length.0 <= LONGEST_BLACKHOLE);
    let spares_connections =
        matches!(&rule.inject, Fault::Blackhole(hole) if hole.connections == Connections::New);
    (spares_connections && is_short && rule.every.is_none()).then_some(rule)
}

pub(super) struct PendingDials {
    /// The name of the profile's short blackhole.
    rule: Option<String>,
    /// How many of the kernel's timeouts stay as short as the first.
    linear_timeouts: u32,
    /// By the client's port.
    begun: BTreeMap<u16, Duration>,
    fault_ended: Option<Duration>,
    was_answered_early: bool,
}

impl PendingDials {
    pub fn new(profile: &Profile) -> Self {
        // Linux has it from 6.5 on.
        let linear = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_syn_linear_timeouts");
        Self {
            rule: short_blackhole(profile).map(|rule| rule.name.clone()),
            linear_timeouts: linear.ok().and_then(|it| it.trim().parse().ok()).unwrap_or(0),
            begun: BTreeMap::new(),
            fault_ended: None,
            was_answered_early: false,
        }
    }

    /// `call` is the event's, if the subject made it.
    pub fn follow(&mut self, at: Duration, event: &Event, call: Option<&Call>) {
        let is_blackhole = |rule: &RuleRef| self.rule.as_deref() == Some(&*rule.rule);
        match (event, call) {
            (Event::Hit { rule, .. }, Some(dial)) if is_blackhole(rule) => {
                self.begun.entry(dial.client.port()).or_insert(at);
            }
            (Event::FaultEnded { rule, .. } | Event::FaultSpent { rule }, _)
                if is_blackhole(rule) =>
            {
                self.fault_ended.get_or_insert(at);
            }
            (Event::Request { .. }, Some(call))
                if call.kind == Kind::Connection
                    && self.contains(call.client.port())
                    && self.fault_ended.is_some() =>
            {
                self.was_answered_early |= self.room(at) > FIRST_SYN_TIMEOUT;
                // A client's pool serves its waiting calls from the first that connects. The rest take real time.
                self.begun.clear();
            }
            _ => {}
        }
    }

    /// Forgets the dials that the subject has given up.
    pub fn keep(&mut self, ports: &BTreeSet<u16>) {
        self.begun.retain(|port, _| ports.contains(port));
    }

    pub fn contains(&self, port: u16) -> bool {
        self.begun.contains_key(&port)
    }

    /// How much may be skipped before a dial would be answered.
    pub fn room(&self, now: Duration) -> Duration {
        let due = self.begun.values().filter_map(|begun| self.answer_due(*begun)).min();
        due.map_or(Duration::MAX, |due| due.saturating_sub(now))
    }

    /// Whether a real SYN has got through before the skipping had reached its time, since the last call.
    pub fn take_early_answer(&mut self) -> bool {
        std::mem::take(&mut self.was_answered_early)
    }

    /// The time of the first SYN after the fault.
    fn answer_due(&self, begun: Duration) -> Option<Duration> {
        let (ended, mut sent) = (self.fault_ended?, begun);
        (0u32..).find_map(|nth| {
            sent +=
                FIRST_SYN_TIMEOUT * 2u32.saturating_pow(nth.saturating_sub(self.linear_timeouts));
            (sent >= ended).then_some(sent)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use brownout_profiles::{LoadedProfile, Protocol};

    use super::*;

    const SHORT: &str =
        "{name: hole, target: api, inject: {blackhole: {connections: new}}, for: 40s}";

    fn profile(rules: &str) -> Profile {
        let text = format!("faults: [{rules}]");
        LoadedProfile::read("test", text.as_bytes(), &BTreeMap::new()).unwrap().profile().clone()
    }

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn call(kind: Kind) -> Arc<Call> {
        let (upstream, client) =
            ("127.0.0.1:443".parse().unwrap(), "127.0.0.1:5000".parse().unwrap());
        Call::new(kind, "api".into(), Protocol::Tcp, Arc::new(upstream), client).into()
    }

    /// With one dial from second 20, and the fault's end at second 40.
    fn after_the_fault(linear_timeouts: u32) -> PendingDials {
        let mut dials = PendingDials { linear_timeouts, ..PendingDials::new(&profile(SHORT)) };
        let rule = RuleRef { run: 1, rule: "hole".into() };
        let hit = Event::Hit { id: 1, rule: rule.clone(), held: None, unanswered: false };
        dials.follow(seconds(20), &hit, Some(&call(Kind::Dial)));
        assert_eq!(dials.room(seconds(20)), Duration::MAX);
        dials.follow(seconds(40), &Event::FaultEnded { rule, last: true }, None);
        dials
    }

    #[test]
    fn time_is_skipped_up_to_the_first_syn_after_the_fault() {
        // 1, 3, 7, 15 and 31 s after the dial began.
        assert_eq!(after_the_fault(0).room(seconds(40)), seconds(11));
        // 1, 2, 3, 4, 5, 7, 11, 19 and 35 s after it.
        assert_eq!(after_the_fault(4).room(seconds(40)), seconds(15));
        let mut given_up = after_the_fault(4);
        given_up.keep(&BTreeSet::new());
        assert_eq!(given_up.room(seconds(50)), Duration::MAX);
    }

    #[test]
    fn an_answer_before_that_syn_is_noticed() {
        for (answered, is_early) in [(41, true), (51, false)] {
            let (mut dials, call) = (after_the_fault(0), call(Kind::Connection));
            dials.follow(
                seconds(answered),
                &Event::Request { id: 2, call: call.clone() },
                Some(&call),
            );
            assert_eq!((dials.take_early_answer(), dials.contains(5000)), (is_early, false));
        }
    }

    #[test]
    fn only_the_first_answer_is_timed() {
        let mut dials = after_the_fault(0);
        dials.begun.insert(6000, seconds(39));
        let call = call(Kind::Connection);
        dials.follow(seconds(41), &Event::Request { id: 2, call: call.clone() }, Some(&call));
        assert_eq!((dials.take_early_answer(), dials.contains(6000)), (false, false));
    }

    #[test]
    fn only_a_single_short_blackhole_of_new_connections_is_followed() {
        assert!(short_blackhole(&profile(SHORT)).is_some());
        for rules in [
            SHORT.replace("40s", "2m"),
            SHORT.replace("40s", "40s, every: 1m"),
            SHORT.replace("{blackhole: {connections: new}}", "blackhole"),
            format!("{SHORT}, {{target: api, inject: refuse}}"),
        ] {
            assert!(short_blackhole(&profile(&rules)).is_none(), "{rules}");
        }
    }
}
