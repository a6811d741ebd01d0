//! `endState`: after each stage, the cluster is as clean runs leave it.

use brownout_journal::{Difference, Event, StageResult};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Focus, Phase, Standing};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::Observations;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsStage(String),
    Same {
        stages: usize,
    },
    Recorded {
        stages: usize,
    },
    /// The stage is named if there are several.
    Different {
        stage: Option<String>,
        differences: Vec<Difference>,
    },
    /// Why Brownout could not do its own part.
    NotCompared(String),
}

struct EndState {
    records: bool,
    stages_ended: usize,
}

pub(super) fn check(options: &expectations::EndState, _: Focus) -> Box<dyn Check> {
    Box::new(EndState { records: options.record == Some(true), stages_ended: 0 })
}

impl Check for EndState {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let Event::StageEnded { stage, result, .. } = moment.event else { return None };
        let stages = seen.run.setup.profile.stages.len();
        self.stages_ended += 1;
        Some(match result.clone() {
            StageResult::Different { differences, .. } => {
                let stage = (stages > 1).then(|| stage.clone());
                let hint = Hint::for_loss(&differences).or_else(|| Hint::for_wrong_state(seen));
                Fail.because(Reason::Different { stage, differences }).with_hint(hint)
            }
            StageResult::Unknown { reason } => Unknown.because(Reason::NotCompared(reason)),
            _ if self.stages_ended < stages => return None,
            _ if self.records => Pass.because(Reason::Recorded { stages }),
            _ => Pass.because(Reason::Same { stages }),
        })
    }

    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        let stage = seen.run.setup.profile.stages.get(self.stages_ended);
        Open.because(Reason::AwaitsStage(stage.map(|it| it.name.clone()).unwrap_or_default()))
    }
}
