//! An expectation's options.

use super::{Checked, anchor, clauses, forbid};
use crate::expectations::{BacksOff, RATES, Rests};
use crate::{Expectation, Key, Profile};

pub(super) fn check(profile: &Profile) -> Checked {
    let all = profile.expect.as_deref().unwrap_or_default();
    for (index, expectation) in all.iter().enumerate() {
        let kind = expectation.kind();
        let at = |key: &str| format!("expect/{index}/{kind}/{key}");
        let needs = |key: &str, missing: bool| {
            forbid(
                missing,
                &at(key),
                format!("`{kind}` needs `{key}`"),
                format!("write `{kind}: {{{key}: …}}`"),
            )
        };
        let scope = expectation.scope();
        clauses::check(scope.matcher, &at("match"), &[Key::Outcome, Key::Code])?;
        clauses::check(scope.before, &at("before"), &[Key::Outcome, Key::Code, Key::Target])?;
        scope.from.map_or(Ok(()), |from| anchor(profile, from, &at("from")))?;
        forbid(
            scope.within.is_some_and(|within| within.0.is_zero()),
            &at("within"),
            "`within` is zero",
            "allow some time",
        )?;
        match expectation {
            Expectation::Sees(sees) => {
                needs("match", scope.matcher.is_none())?;
                let cause = "`sees` needs one request, and `atMost: 0` allows none";
                forbid(sees.at_most == Some(0), &at("atMost"), cause, "use `never`")?;
            }
            Expectation::Never(_) => needs("match", scope.matcher.is_none())?,
            Expectation::Converges(converges) => needs("command", converges.command.is_none())?,
            Expectation::Holds(holds) => {
                needs("command", holds.command.is_none())?;
                let never_pauses = holds.every.is_some_and(|every| every.0.is_zero());
                forbid(never_pauses, &at("every"), "`every` is zero", "allow a pause")?;
            }
            Expectation::Reconciles(reconciles) => {
                let is_empty = reconciles.work.as_ref().is_some_and(String::is_empty);
                forbid(is_empty, &at("work"), "`work` is empty", "give a path, or leave it out")?;
            }
            Expectation::EndState(end_state) => needs("file", end_state.file.is_none())?,
            Expectation::Retries(retries) => {
                forbid(
                    retries.at_least == Some(0),
                    &at("atLeast"),
                    "`atLeast: 0` could never fail",
                    "ask for 1 or more",
                )?;
                forbid(
                    retries.at_least.is_some() && retries.until_success == Some(true),
                    &at("atLeast"),
                    "with `untilSuccess`, no number of repeats is enough",
                    "keep one of them",
                )?;
            }
            Expectation::Always(always) => needs("expression", always.expression.is_none())?,
            Expectation::BacksOff(BacksOff { max_rate, .. })
            | Expectation::Rests(Rests { max_rate, .. }) => {
                let wrong = max_rate.is_some_and(|rate| !RATES.contains(&rate));
                forbid(
                    wrong,
                    &at("maxRate"),
                    "`maxRate` must be from 0.001 to 100000",
                    "give repeats per second",
                )?;
            }
            _ => {}
        }
        let about_the_exit =
            |e: &Expectation| matches!(e.kind(), "survives" | "succeeds" | "fails");
        let is_fails = |e: &Expectation| matches!(e, Expectation::Fails(_));
        if let Some(other) = all[..index]
            .iter()
            .find(|other| about_the_exit(other) && is_fails(other) != is_fails(expectation))
        {
            let cause = format!("`{kind}` and `{}` cannot both hold", other.kind());
            forbid(about_the_exit(expectation), &at(""), cause, "keep one of them")?;
        }
    }
    Ok(())
}
