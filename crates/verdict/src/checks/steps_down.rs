//! `stepsDown`: nothing is written once the subject's Lease has run out, or has gone to a rival.

use std::sync::Arc;

use brownout_journal::Call;
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Focus, Needs, Phase, Standing};
use crate::flows::{Attempt, Moment, Turn};
use crate::hint::Hint;
use crate::observations::{Observations, Part};
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsLease,
    AwaitsExpiry,
    NoLease,
    NoDuration,
    NeverRanOut,
    SilentSince(Seconds),
    SilentUntilExit(Seconds),
    SilentUntilRegained,
    WroteAsStandby { call: Arc<Call>, at: Seconds },
    Wrote { call: Arc<Call>, at: Seconds, late: Seconds },
}

/// What every replica of a sound operator may write, to serve its webhooks.
const HOUSEKEEPING: [&str; 6] = [
    "secrets",
    "certificatesigningrequests",
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
    "customresourcedefinitions",
    "apiservices",
];

struct StepsDown(Focus);

pub(super) fn check(_: &expectations::StepsDown, focus: Focus) -> Box<dyn Check> {
    Box::new(StepsDown(focus))
}

impl Check for StepsDown {
    fn needs(&self, seen: &Observations) -> Needs {
        Needs { welcomes_work: seen.replicas.are_several(), ..Needs::default() }
    }

    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let (Attempt { call, .. }, Turn::Began) = moment.traffic? else { return None };
        let (Self(focus), run) = (self, &seen.run);
        if !(call.writes_work()
            && run.is_direct(&call.target)
            && focus.has_started(run)
            && focus.includes(call, None))
        {
            return None;
        }
        let replica = seen.replicas.get(call.replica());
        // One that was frozen cannot know it. It gets the time that any leader has to notice.
        if replica
            .and_then(|it| it.thawed_at)
            .is_some_and(|at| run.now < at + seen.leases.longest())
        {
            return None;
        }
        let (at, call) = (run.clock(), call.clone());
        if let Some(standby) =
            replica.filter(|it| seen.replicas.are_several() && it.part != Part::HasLed)
        {
            let is_housekeeping =
                call.resource.as_deref().is_some_and(|it| HOUSEKEEPING.contains(&it));
            let is_banned = standby.part == Part::Candidate
                && call.by_standby
                && !standby.is_claiming
                && !is_housekeeping;
            return is_banned.then(|| {
                Fail.because(Reason::WroteAsStandby { call, at }).with_hint(Hint::StopWithLease)
            });
        }
        let run_out = seen.leases.expiry().filter(|expiry| *expiry < run.now);
        let late = run.since(seen.leases.deposed_since(&call).or(run_out)?);
        Some(Fail.because(Reason::Wrote { call, at, late }).with_hint(Hint::StopWithLease))
    }

    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        let Observations { run, leases, .. } = seen;
        let faults_go_on = run.faults_over().is_none();
        let noticed = seen
            .replicas
            .last_thaw()
            .map(|at| at + leases.longest() + run.tolerances().after_lease.0);
        match (leases.first_deposal().or(leases.expiry()), leases.exited_at) {
            _ if noticed.is_some_and(|at| run.now < at) => Open.because(Reason::AwaitsExpiry),
            (Some(expiry), _) if expiry + run.tolerances().after_lease.0 <= run.now => {
                Pass.because(Reason::SilentSince(run.clock_at(expiry)))
            }
            (_, Some(at)) => Pass.because(Reason::SilentUntilExit(run.clock_at(at))),
            _ if leases.was_regained => Pass.because(Reason::SilentUntilRegained),
            (Some(expiry), _) if faults_go_on || expiry <= run.now => {
                Open.because(Reason::AwaitsExpiry)
            }
            (Some(_), _) => Unknown.because(Reason::NeverRanOut),
            (None, _) if leases.any_renewed() => Unknown.because(Reason::NoDuration),
            (None, _) if faults_go_on => Open.because(Reason::AwaitsLease),
            (None, _) => Unknown.because(Reason::NoLease),
        }
    }
}

#[cfg(test)]
mod tests {
    use brownout_journal::fake::{FakeRun, call};
    use brownout_journal::{LeaseClaim, Reply};

    use super::*;
    use crate::fake::standing;

    #[test]
    fn a_rivals_renewals_do_not_cover_a_former_leaders_writes() {
        let by = |replica: &str, what: &str| Call {
            user_agent: Some(replica.into()),
            lease: what
                .ends_with("leases")
                .then(|| LeaseClaim { holder: Some(replica.into()), seconds: Some(5) }),
            ..call(what)
        };
        for (writer, state) in [("b", Pass), ("a", Fail)] {
            let ok = || Reply::answer(true, 200);
            let run = FakeRun::expecting("stepsDown").exchange(by("a", "update leases"), ok());
            let run = run.at(6.0).exchange(by("b", "update leases"), ok());
            let records = run.at(7.0).exchange(by(writer, "create pods"), ok()).at(9.0).end();
            assert_eq!(standing(records).state, state, "{writer}");
        }
    }

    #[test]
    fn only_work_is_banned_once_the_lease_has_run_out() {
        for (at, write, state) in
            [(4.0, "create pods", Pass), (6.0, "create events", Pass), (6.0, "create pods", Fail)]
        {
            let lease = Some(LeaseClaim { holder: None, seconds: Some(5) });
            let renewal = Call { lease, ..call("update leases") };
            let run = FakeRun::expecting("stepsDown").exchange(renewal, Reply::answer(true, 200));
            let records = run.at(at).succeeds(write).at(9.0).end();
            assert_eq!(standing(records).state, state, "{write} at {at} s");
        }
    }
}
