//! For a rule that hit nothing: the traffic that came closest, and why it was spared.

use brownout_journal::matching::Traffic;
use brownout_journal::{Call, Role};
use brownout_profiles::{Clause, Fault, Key, Matcher, Rule};
use brownout_verdict::observations::{Observations, RunState, SeenCall};

const CALLS_LISTED: usize = 5;

/// For the rule at `index`.
pub(super) fn traffic(
    index: usize,
    Observations { run, distinct_calls, .. }: &Observations,
) -> Vec<String> {
    let rule = &run.setup.profile.faults[index];
    let unfired = rule.trigger.as_ref().filter(|_| run.rules[index].started.is_none());
    let mut awaited_rules =
        unfired.into_iter().flat_map(|trigger| trigger.iter()).map(|clause| clause.rule.as_ref());
    if let Some(Some(awaited)) =
        awaited_rules.next().filter(|_| awaited_rules.all(|rule| rule.is_some()))
    {
        return vec![format!("none: the trigger never fired, because `{awaited}` hit nothing")];
    }
    let misses = distinct_calls.iter().filter_map(|seen| {
        let miss = match unfired {
            Some(trigger) => miss_of_trigger(trigger, rule, seen)?,
            None => (*seen.call.target == rule.target).then(|| miss(rule, index, seen, run))?,
        };
        Some((miss, seen))
    });
    let mut misses: Vec<_> = misses.collect();
    misses.sort_by_key(|(miss, seen)| (miss.distance, seen.call.role() != Role::Work, seen.first));
    if misses.is_empty() {
        return vec![format!(
            "none: nothing reached `{}`; check that the subject is pointed at Brownout",
            rule.target
        )];
    }
    let line = |(miss, seen): (Miss, &SeenCall)| format!("{}: {}", seen.call, miss.why);
    misses.into_iter().take(CALLS_LISTED).map(line).collect()
}

/// How far a call is from being hit, and in what.
struct Miss {
    /// The keys that differ by more than a slip of the pen, then all that differ.
    distance: (usize, usize),
    why: String,
}

fn miss_of_trigger(trigger: &Matcher, rule: &Rule, seen: &SeenCall) -> Option<Miss> {
    let is_on_target = |clause: &&Clause| {
        clause.rule.is_none()
            && *clause.target.as_ref().unwrap_or(&rule.target) == *seen.call.target
    };
    let misses = trigger.iter().filter(is_on_target).map(|clause| difference(clause, seen));
    let Miss { distance, why } = misses.min_by_key(|miss| miss.distance)?;
    let why = match distance {
        (_, 0) => "matches the trigger, but the run ended before the window opened".into(),
        _ => format!("the trigger never fired, and {why}"),
    };
    Some(Miss { distance, why })
}

fn difference(clause: &Clause, seen: &SeenCall) -> Miss {
    let traffic = Traffic::recorded(&seen.call, seen.reply.as_ref());
    // The journal does not keep the headers and parameters that rules match on.
    let differs =
        |key: &Key| !matches!(key, Key::Query | Key::Header) && !traffic.holds(clause, *key);
    let mut slips = 0;
    let mut describe = |key: Key| match slip(clause, key, &seen.call) {
        Some((written, real)) => {
            slips += 1;
            format!("{} (`{written}` for `{real}`)", key.name())
        }
        None => key.name().to_owned(),
    };
    let keys: Vec<_> = clause.keys().filter(differs).map(&mut describe).collect();
    Miss {
        distance: (keys.len() - slips, keys.len()),
        why: format!("differs in {}", keys.join(" and ")),
    }
}

/// What the profile wrote and what the call has, where the one looks like a misspelling of the other.
fn slip<'a>(clause: &'a Clause, key: Key, call: &'a Call) -> Option<(&'a str, &'a str)> {
    let (globs, real) = match key {
        Key::Verb => (&clause.verb, &call.verb),
        Key::Group => (&clause.group, &call.group),
        Key::Resource => (&clause.resource, &call.resource),
        Key::Subresource => (&clause.subresource, &call.subresource),
        Key::Namespace => (&clause.namespace, &call.namespace),
        Key::Name => (&clause.name, &call.name),
        Key::Method => (&clause.method, &call.method),
        Key::Path => (&clause.path, &call.path),
        _ => return None,
    };
    let real = real.as_deref()?;
    Some((globs.as_ref()?.misspelling_of(real)?, real))
}

fn miss(rule: &Rule, index: usize, seen: &SeenCall, run: &RunState) -> Miss {
    let traffic = Traffic::recorded(&seen.call, None);
    let clauses = || rule.matcher.iter().flat_map(|matcher| matcher.iter());
    let nearest = clauses().map(|clause| difference(clause, seen)).min_by_key(|miss| miss.distance);
    if let Some(miss) = nearest.filter(|miss| miss.distance.1 > 0) {
        return miss;
    }
    let is_conflict = matches!(&rule.inject, Fault::Status(status) if status.code == 409);
    let why = if rule.except.as_ref().is_some_and(|except| traffic.matches(except)) {
        "spared by `except`".into()
    } else if run.rules[index].started.is_none() {
        "matches, but the run ended before `after`".into()
    } else if is_conflict && seen.call.is_write() && !seen.call.could_conflict() {
        "matches, but names no resourceVersion, so it cannot conflict".into()
    } else if !seen.during[index] {
        format!("matches, but came at {}, while the rule was not active", run.clock_at(seen.first))
    } else if clauses().any(|clause| clause.query.is_some() || clause.header.is_some()) {
        "may differ in query or header".into()
    } else {
        format!(
            "matches, but was spared by `skip`, `probability` or an earlier rule, or `{}` had nothing to act on",
            rule.inject.name()
        )
    };
    Miss { distance: (0, 0), why }
}
