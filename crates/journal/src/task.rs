//! What a profile asks of whoever leads its run.

use std::time::Duration;

use brownout_profiles::expectations::DEFAULT_WITHIN;
use brownout_profiles::{Expectation, Profile};
use serde::{Deserialize, Serialize};

/// Something that the profile asks of whoever leads the run, by its index in `steps` or in the expectations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Step(usize),
    Converges(usize),
    Holds(usize),
    /// Give new work. It is due until some has been given or refused.
    Reconciles(usize),
}

/// How to run a task that is a shell command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    pub text: String,
    /// How long one run may take.
    pub limit: Duration,
    /// The pause before it runs again, if it is polled.
    pub pause: Option<Duration>,
}

impl Task {
    /// `None` for a task that is no shell command.
    pub fn script(self, profile: &Profile) -> Option<Script> {
        const CONVERGES_PAUSE: Duration = Duration::from_millis(250);
        const HOLDS_PAUSE: Duration = Duration::from_secs(1);
        let index = match self {
            Self::Step(index) => {
                let text = profile.steps.get(index)?.run.clone()?;
                return Some(Script { text, limit: Duration::MAX, pause: None });
            }
            Self::Converges(index) | Self::Holds(index) => index,
            Self::Reconciles(_) => return None,
        };
        match profile.expect.as_ref()?.get(index)? {
            Expectation::Converges(converges) => Some(Script {
                text: converges.command.clone()?,
                limit: converges.within.unwrap_or(DEFAULT_WITHIN).0,
                pause: Some(CONVERGES_PAUSE),
            }),
            Expectation::Holds(holds) => Some(Script {
                text: holds.command.clone()?,
                limit: DEFAULT_WITHIN.0,
                pause: Some(holds.every.map_or(HOLDS_PAUSE, |every| every.0)),
            }),
            _ => None,
        }
    }
}
