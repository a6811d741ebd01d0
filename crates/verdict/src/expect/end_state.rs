//! `endState`: after each stage, the cluster is as clean runs leave it.

use brownout_base::count;
use brownout_journal::{Difference, Event, StageResult};
use brownout_profiles::expectations;

use super::{Check, Facts, Hint, Moment, Standing};

pub(super) struct EndState {
    records: bool,
    stages_ended: usize,
}

impl EndState {
    pub fn new(options: &expectations::EndState) -> Self {
        Self { records: options.record == Some(true), stages_ended: 0 }
    }
}

impl Check for EndState {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let Event::StageEnded { stage, result, .. } = moment.event else { return None };
        let stages = facts.setup.profile.stages.len();
        self.stages_ended += 1;
        match result {
            StageResult::Different { differences, .. } => {
                let when = if stages > 1 { format!("after `{stage}`, ") } else { String::new() };
                let difference = format!("{when}{}", Difference::summary(differences));
                Some(Standing::Fail(difference))
            }
            StageResult::Unknown { reason } => Some(Standing::Unknown(reason.clone())),
            _ if self.stages_ended < stages => None,
            _ => {
                let what = if self.records { "recorded" } else { "as in a clean run" };
                Some(Standing::Pass(format!(
                    "{what}, through {}",
                    count(stages, "stage", "stages")
                )))
            }
        }
    }

    fn may_fail_of_outage(&self) -> bool {
        true
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        Hint::for_wrong_state(facts)
    }

    fn standing(&self, facts: &Facts) -> Standing {
        let stage = facts.setup.profile.stages.get(self.stages_ended);
        Standing::Open(format!("the stage `{}` to end", stage.map_or("", |stage| &stage.name)))
    }
}
