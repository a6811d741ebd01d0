//! A rule's name, timing and trigger.

use std::time::Duration;

use super::{Checked, Flaw, clauses, forbid, rule_exists};
use crate::faults::{AfterStall, WatchStall};
use crate::{Fault, Key, Profile, Release, Rule, is_valid_name};

const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
const NAME_HINT: &str = "use at most 63 letters, digits, - and _";

pub(super) fn check(profile: &Profile, index: usize) -> Checked {
    let rule = &profile.faults[index];
    let at = |key: &str| format!("faults/{index}/{key}");
    for (key, what, name) in [("target", "target", &rule.target), ("name", "rule", &rule.name)] {
        forbid(
            !is_valid_name(name),
            &at(key),
            format!("`{name}` cannot name a {what}"),
            NAME_HINT,
        )?;
    }
    let repeated = profile.rule_index(&rule.name) != Some(index);
    forbid(
        repeated,
        &at("name"),
        format!("two rules are named `{}`", rule.name),
        "rename one of them",
    )?;
    if let Some((cause, hint)) = rule.inject.flaw() {
        return Err(Flaw::new(&at("inject"), cause, hint));
    }
    timing(rule, &at)?;
    let of_events = if rule.inject.picks_events() { &[Key::Object][..] } else { &[] };
    clauses::check(rule.matcher.as_ref(), &at("match"), of_events)?;
    clauses::check(rule.except.as_ref(), &at("except"), of_events)?;
    clauses::check(rule.inject.moment(), &at("inject/staleRead/to"), &[])?;
    clauses::check(
        rule.trigger.as_ref(),
        &at("trigger"),
        &[Key::Outcome, Key::Code, Key::Target, Key::Rule],
    )?;
    trigger(profile, index, &at("trigger"))
}

fn timing(rule: &Rule, at: &dyn Fn(&str) -> String) -> Checked {
    let never_hits = |key: &str, wrong: bool| {
        forbid(
            wrong,
            &at(key),
            format!("with this `{key}`, the rule could never hit"),
            "raise it, or remove the rule",
        )
    };
    never_hits("for", rule.length.is_some_and(|length| length.0.is_zero()))?;
    never_hits("times", rule.times == Some(0))?;
    never_hits("repeat", rule.repeat == Some(0))?;
    let improbable = rule.probability.is_some_and(|chance| !(0.0..=1.0).contains(&chance));
    forbid(
        improbable,
        &at("probability"),
        "`probability` must be from 0 to 1",
        "write 0.25 for 25%",
    )?;
    let no_period = rule.repeat.is_some() && rule.every.is_none();
    forbid(
        no_period,
        &at("repeat"),
        "`repeat` needs a period",
        "add `every`, or use `times` to limit hits",
    )?;
    if let Some(every) = rule.every {
        let no_gap = rule.length.is_none_or(|length| length >= every);
        forbid(
            no_gap,
            &at("every"),
            "`every` needs a `for` that is shorter",
            "write, for example, `for: 2s` with `every: 10s`",
        )?;
        forbid(
            every.0 < SHORTEST_PERIOD,
            &at("every"),
            "`every` is under the limit of 10ms",
            "use `probability` instead",
        )?;
    }
    let fault = rule.inject.name();
    forbid(
        rule.release == Release::Never && !rule.inject.holds_traffic(),
        &at("release"),
        format!("`{fault}` holds nothing that could stay dead"),
        "`release: never` goes with hang, blackhole and watchStall",
    )?;
    forbid(
        matches!(rule.inject, Fault::StaleRead(_))
            && rule.length.is_none()
            && rule.during.is_none()
            && rule.times.is_none(),
        &at("inject"),
        "this cache would never catch up",
        "say how long it stays behind, with `for` or `during`",
    )?;
    forbid(
        rule.release == Release::Never
            && matches!(rule.inject, Fault::WatchStall(WatchStall { then: AfterStall::Expire })),
        &at("release"),
        "a watch that stays dead cannot expire",
        "remove `release` or `then`",
    )?;
    for (key, set) in [
        ("skip", rule.skip.is_some()),
        ("times", rule.times.is_some()),
        ("probability", rule.probability.is_some()),
    ] {
        forbid(
            set && rule.inject.closes_endpoint(),
            &at(key),
            format!(
                "`{fault}` acts on a whole endpoint before any request exists, so it cannot take `{key}`"
            ),
            "use `inject: reset` to hit single requests, or `trigger` and `for` to place the outage",
        )?;
    }
    Ok(())
}

fn trigger(profile: &Profile, index: usize, path: &str) -> Checked {
    let clauses = |index: usize| profile.faults[index].trigger.iter().flatten();
    for (position, clause) in clauses(index).enumerate() {
        let Some(name) = &clause.rule else { continue };
        let path = format!("{path}/{position}/rule");
        forbid(
            clause.keys().count() > 1,
            &path,
            "`rule` stands alone in a trigger",
            "move the other keys to that rule's `match`",
        )?;
        rule_exists(profile, name, &path)?;
    }
    let mut waits_for = vec![index];
    let mut visited = vec![false; profile.faults.len()];
    while let Some(current) = waits_for.pop() {
        for other in clauses(current).filter_map(|clause| profile.rule_index(clause.rule.as_ref()?))
        {
            forbid(
                other == index,
                path,
                "this rule waits for its own first hit",
                "start one rule of the circle by time or traffic",
            )?;
            if !std::mem::replace(&mut visited[other], true) {
                waits_for.push(other);
            }
        }
    }
    Ok(())
}
