//! The cases that only a service has.

use brownout_profiles::{Effect, Stage};

use super::life::DELETE;
use super::sampling::Sampling;
use super::{Aim, Case, Choice, Family};
use crate::learn::KnownCall;

pub(super) fn cases(
    calls: &[KnownCall],
    life: &[Stage],
    choice: &Choice,
    sampling: &Sampling<'_>,
) -> Vec<Case> {
    let mut cases = Vec::new();
    for known in calls {
        let (call, label) = (known.signature.clone(), &known.label);
        let has = |effect| {
            calls.iter().filter(move |it| {
                it.signature.target == known.signature.target && it.effect == Some(effect)
            })
        };
        let is_first_write = known.effect.is_some() && known.is_write && sampling.is_new(known);
        if is_first_write
            && has(Effect::Read).next().is_some()
            && !choice.consistent.contains(&call.target)
        {
            let aim = Aim::AfterWrite { call: call.clone(), stage: known.stage.clone() };
            cases.push(Case::new(Family::StaleRead, aim, format!("the reads after {label}")));
        }
        let is_at_start = life.first().is_some_and(|start| start.name == known.stage);
        if known.effect == Some(Effect::Create)
            && is_at_start
            && has(Effect::Delete).any(|it| it.stage == DELETE)
        {
            let label = format!("{label}, each time until the work is deleted");
            cases.push(Case::new(Family::LoseResponse, Aim::Abandoned { call }, label));
        }
    }
    cases
}
