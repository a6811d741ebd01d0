//! `stepsDown`: nothing is written once the subject's Lease has run out, or has gone to a rival.

use std::sync::Arc;

use brownout_journal::Call;
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Focus, Phase, Standing};
use crate::flows::{Attempt, Moment, Turn};
use crate::hint::Hint;
use crate::observations::Observations;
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
    Wrote { call: Arc<Call>, at: Seconds, late: Seconds },
}

struct StepsDown(Focus);

pub(super) fn check(_: &expectations::StepsDown, focus: Focus) -> Box<dyn Check> {
    Box::new(StepsDown(focus))
}

impl Check for StepsDown {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let (Attempt { call, .. }, Turn::Began) = moment.traffic? else { return None };
        let (Self(focus), run) = (self, &seen.run);
        let run_out = seen.leases.expiry().filter(|expiry| *expiry < run.now);
        let expiry = seen.leases.deposed_since(call).or(run_out)?;
        let is_banned = call.writes_work() && run.is_direct(&call.target);
        (is_banned && focus.has_started(run) && focus.includes(call, None)).then(|| {
            let reason =
                Reason::Wrote { call: call.clone(), at: run.clock(), late: run.since(expiry) };
            Fail.because(reason).with_hint(Hint::StopWithLease)
        })
    }

    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        let Observations { run, leases, .. } = seen;
        let faults_go_on = run.faults_over().is_none();
        match (leases.first_deposal().or(leases.expiry()), leases.exited_at) {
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
