//! `never`: a request never appears, or not before another.

use brownout_profiles::{Matcher, expectations};

use super::focus::Focus;
use super::{Check, Facts, Hint, Moment, Standing};

pub(super) struct Never {
    focus: Focus,
    before: Option<Matcher>,
}

impl Never {
    pub fn new(focus: Focus, options: &expectations::Never) -> Self {
        Self { focus, before: options.before.clone() }
    }
}

impl Check for Never {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let start = self.focus.start(facts, facts.zero)?;
        let at = || facts.clock();
        if let Some(awaited) =
            self.before.as_ref().and_then(|before| self.focus.sighting(before, moment))
        {
            return Some(Standing::Pass(format!(
                "nothing matched before {} at {}",
                awaited.call,
                at()
            )));
        }
        let banned = self
            .focus
            .sighting(self.focus.matcher.as_ref()?, moment)
            .filter(|attempt| attempt.began >= start)?;
        let too_early = if self.before.is_some() { ", before what it had to wait for" } else { "" };
        Some(Standing::Fail(format!("{} appeared at {}{too_early}", banned.call, at())))
    }

    fn hint(&self, _: &Facts) -> Option<Hint> {
        let is_write = |verb: &str| {
            let mut clauses = self.before.iter().flat_map(|before| before.iter());
            clauses.any(|clause| clause.verb.as_ref().is_some_and(|verbs| verbs.matches(verb)))
        };
        ["create", "update", "patch", "delete"].into_iter().any(is_write).then_some(Hint::KeepOrder)
    }

    fn standing(&self, facts: &Facts) -> Standing {
        match self.focus.start(facts, facts.zero) {
            Some(start) if facts.now < start && facts.subject_gone().is_none() => {
                Standing::Open("the moment that `never` counts from".into())
            }
            Some(_) => Standing::Pass("no matching request appeared".into()),
            None => Standing::Unknown("the moment that it counts from never came".into()),
        }
    }
}
