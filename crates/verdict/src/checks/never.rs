//! `never`: a request never appears, or not before another.

use std::sync::Arc;

use brownout_journal::Call;
use brownout_profiles::{Matcher, expectations};

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Common, Focus, Phase, Standing};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::Observations;
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsStart,
    NeverAppeared,
    /// What `before` names came first.
    BanLifted(Arc<Call>, Seconds),
    Appeared(Arc<Call>, Seconds),
    AppearedTooEarly(Arc<Call>, Seconds),
}

struct Never {
    focus: Focus,
    before: Option<Matcher>,
}

pub(super) fn check(options: &expectations::Never, focus: Focus) -> Box<dyn Check> {
    Box::new(Never { focus, before: options.before.clone() })
}

impl Check for Never {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let start = self.focus.start(&seen.run, seen.run.zero)?;
        let sighting = |matcher: &Option<Matcher>| self.focus.sighting(matcher.as_ref()?, moment);
        let at = seen.run.clock();
        if let Some(awaited) = sighting(&self.before) {
            return Some(Pass.because(Reason::BanLifted(awaited.call.clone(), at)));
        }
        let call = sighting(&self.focus.matcher).filter(|it| it.began >= start)?.call.clone();
        Some(match &self.before {
            None => Fail.because(Reason::Appeared(call, at)),
            Some(before) => {
                Fail.because(Reason::AppearedTooEarly(call, at)).with_hint(hint(before))
            }
        })
    }

    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        match self.focus.start(&seen.run, seen.run.zero) {
            Some(start) if seen.run.now < start && seen.subject_gone().is_none() => {
                Open.because(Reason::AwaitsStart)
            }
            Some(_) => Pass.because(Reason::NeverAppeared),
            None => Unknown.because(Common::StartNeverCame),
        }
    }
}

fn hint(before: &Matcher) -> Option<Hint> {
    let is_awaited = |verb| before.iter().flat_map(|it| &it.verb).any(|verbs| verbs.matches(verb));
    ["create", "update", "patch", "delete"].into_iter().any(is_awaited).then_some(Hint::KeepOrder)
}
