//! `stepsDown`: nothing is written once the subject's Lease has run out, and another may lead.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_journal::{Event, Reply};

use super::focus::Focus;
use super::{Attempt, Check, Facts, Hint, Moment, Standing, Turn};
use crate::seconds;

/// How long a subject that outlives its Lease is watched, before `settle`.
const LOOK_ON: Duration = Duration::from_secs(3);

pub(super) struct StepsDown {
    focus: Focus,
    /// Those of the subject's present life, by namespace and name.
    leases: BTreeMap<[Option<String>; 2], Lease>,
    /// When an earlier life ended with its renewals failing.
    exited_at: Option<Duration>,
    /// A Lease ran out with nothing written, and was won again.
    sat_out: bool,
}

#[derive(Default)]
struct Lease {
    /// A renewal by patch need not repeat it.
    duration: Option<Duration>,
    renewed: Option<Duration>,
}

impl StepsDown {
    pub fn new(focus: Focus) -> Self {
        Self { focus, leases: BTreeMap::new(), exited_at: None, sat_out: false }
    }

    /// When the last of its Leases runs out.
    fn expiry(&self) -> Option<Duration> {
        self.leases.values().filter_map(|lease| Some(lease.renewed? + lease.duration?)).max()
    }

    fn follow_claim(&mut self, attempt: &Attempt, moment: &Moment<'_>, facts: &Facts) {
        let call = &attempt.call;
        let Some(claim) = call.lease.as_ref().filter(|_| call.is_write()) else { return };
        let is_stored = moment.event.reply().is_some_and(Reply::is_accepted)
            || facts.loses_response(moment.event);
        self.sat_out |= is_stored && self.expiry().is_some_and(|expiry| expiry < facts.now);
        let lease = self.leases.entry([call.namespace.clone(), call.name.clone()]).or_default();
        if is_stored || lease.duration.is_none() {
            let claimed = claim.seconds.map(|seconds| Duration::from_secs(seconds.into()));
            lease.duration = claimed.or(lease.duration);
        }
        if is_stored {
            lease.renewed = Some(facts.now);
        }
    }
}

impl Check for StepsDown {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        if let Event::SubjectExited { .. } = moment.event {
            let was_cut_off = self.expiry().is_some() && facts.first_hit().is_some();
            self.exited_at = self.exited_at.or(was_cut_off.then_some(facts.now));
            self.leases.clear();
        }
        let (attempt, turn) = moment.traffic?;
        let call = &attempt.call;
        if !facts.is_direct(&call.target) {
            return None;
        }
        self.follow_claim(attempt, moment, facts);
        let expiry = self.expiry().filter(|expiry| *expiry < facts.now)?;
        let is_write = *turn == Turn::Began && call.is_write() && !call.is_housekeeping();
        (is_write && self.focus.has_started(facts) && self.focus.includes(call, None)).then(|| {
            let late = seconds(facts.now - expiry);
            Standing::Fail(format!(
                "{call} came at {}, {late} after its Lease ran out",
                facts.clock()
            ))
        })
    }

    fn standing(&self, facts: &Facts) -> Standing {
        let clock = |at| seconds(facts.elapsed(at));
        match (self.expiry(), self.exited_at) {
            (Some(expiry), _) if expiry + LOOK_ON <= facts.now => Standing::Pass(format!(
                "wrote nothing after its Lease ran out at {}",
                clock(expiry)
            )),
            (_, Some(at)) => Standing::Pass(format!(
                "wrote nothing without its Lease, and exited at {}",
                clock(at)
            )),
            _ if self.sat_out => {
                Standing::Pass("wrote nothing until it had its Lease again".into())
            }
            (Some(expiry), _) if facts.faults_over().is_none() || expiry <= facts.now => {
                Standing::Open("its Lease to run out".into())
            }
            (Some(_), _) => Standing::Unknown("its Lease never ran out".into()),
            (None, _) if self.leases.values().any(|lease| lease.renewed.is_some()) => {
                Standing::Unknown("no write of its Lease said how long it lasts".into())
            }
            (None, _) if facts.faults_over().is_none() => {
                Standing::Open("the subject to win a Lease".into())
            }
            (None, _) => Standing::Unknown("the subject held no Lease".into()),
        }
    }

    fn hint(&self, _: &Facts) -> Option<Hint> {
        Some(Hint::StopWithLease)
    }
}
