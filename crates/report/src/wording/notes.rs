//! What a report says beside its verdict.

use std::collections::BTreeMap;

use brownout_base::{count, shell_words};
use brownout_journal::{ClockUse, Egress, MARK};
use brownout_profiles::is_valid_name;
use brownout_verdict::Outcome;
use brownout_verdict::checks::{Common, Reason, Standing, State, reconciles, recovers};
use brownout_verdict::observations::{Observations, Refusal};

use super::{doubts, expectations, led_by};

const REFUSALS_LISTED: usize = 3;

pub(super) fn notes(seen: &Observations, outcome: &Outcome) -> Vec<String> {
    let mut notes = egress_notes(&seen.egress);
    notes.extend(seen.run.rules().filter(|(_, state)| state.hits().is_none()).map(|(rule, _)| {
        format!(
            "Dials were not observed for `{}`: counting them needs CAP_NET_RAW. \
             Check that the subject met the fault.",
            rule.name
        )
    }));
    notes.extend(
        seen.clock.iter().filter(|it| !matches!(it, ClockUse::Real { .. })).map(super::clock),
    );
    if seen.has_estimated_dials {
        notes.push("The dials are an estimate, from the pod's count of all that failed.".into());
    }
    for server in seen.outages.past.iter().map(doubts::server) {
        notes.push(format!("For some of the run, {server} was down by itself."));
    }
    let refusals = seen.fitness.harmless_refusals(&seen.run).take(REFUSALS_LISTED);
    for Refusal { call, reply, times, .. } in refusals {
        notes.push(format!("The real server turned down {call} {times} times: {reply}"));
    }
    if seen.uncaptured > 0 {
        notes.push(format!(
            "{} older than the capture. Only `refuse` and `blackhole` reach those; \
             --reset-existing makes them reconnect.",
            count(seen.uncaptured, "connection was", "connections were")
        ));
    }
    for (rule, failures) in seen.absorbed.rules(&seen.run) {
        notes.push(format!(
            "`{rule}` was short enough to be absorbed by client-go, which retries this by itself ({}). \
             The subject's own code may never have seen an error.",
            count(*failures, "failure", "failures")
        ));
    }
    notes.extend(seen.subject.second_start.as_ref().map(|again| {
        let fate = again.exit.map_or("kept running".into(), |exit| exit.to_string());
        let line = again.exit.filter(|exit| !exit.is_success()).and(again.telling_line.as_ref());
        format!(
            "Started again with no faults, the subject {fate}.{}",
            led_by(" Its last words: ", line)
        )
    }));
    notes.extend(outcome.expectations.iter().filter_map(|it| of_expectation(&it.standing)));
    notes
}

fn of_expectation(standing: &Standing) -> Option<String> {
    use reconciles::Reason::{Ignored, Refused, Undone};
    match &standing.reason {
        Reason::Recovers(recovers::Reason::BackAtWork { took, is_slow: true, .. }) => {
            Some(format!("The subject is slow: it took {took} to recover."))
        }
        Reason::Reconciles(Refused(_) | Ignored { .. } | Undone { .. })
            if standing.state == State::Waived =>
        {
            Some(format!(
                "The subject was not judged on work: {}.",
                expectations::standing(standing)
            ))
        }
        Reason::Common(Common::NoProgramOutput) => Some(expectations::standing(standing)),
        _ => None,
    }
}

/// What a report says of the dials that left, or tried to leave, this machine.
pub fn egress_notes(all: &[Egress]) -> Vec<String> {
    let (mut barred, mut unresolved, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for egress in all {
        match egress {
                Egress::Barred { host } => barred.push(host.as_str()),
                Egress::Unresolved { host } => unresolved.push(host.as_str()),
                Egress::Throughout { .. } => {}
            Egress::Unconfined => notes.push(
                    "The subject's dials were not confined, since it had no private network. It got an empty HOME \
                     and no cloud credentials; --env NAME passes one, and `--allow '*'` all."
                        .into(),
                ),
            }
    }
    if let [first, ..] = barred[..] {
        notes.push(format!(
                "These dials were not let out: {}. To allow them, add `{}` to brownout.yaml, or pass {}.",
                barred.join(", "),
                allow_line(&barred),
                shell_words(&["--allow".into(), first.into()]),
            ));
    }
    if !unresolved.is_empty() {
        notes.push(format!(
            "These names had no address: {}. Where they have one, a dial needs `{}`.",
            unresolved.join(", "),
            allow_line(&unresolved),
        ));
    }
    notes.extend(
        service_entries(&[barred, unresolved].concat())
            .iter()
            .map(|entry| format!("To serve and fault it, add this under `services`: {entry}")),
    );
    notes
}

/// An entry of the project file's `services` for each group of hosts that nobody served, on one line.
pub fn service_entries(hosts: &[&str]) -> Vec<String> {
    // A name that follows that of the work leads to a pod that the subject has made for it.
    let domain = |host: &str| host.split_once('.').map(|(_, domain)| domain.to_owned());
    let of_copies =
        Vec::from_iter(hosts.iter().filter(|it| it.contains(MARK)).map(|it| domain(it)));
    let of_pods = (!of_copies.is_empty()).then(|| {
        r#"- {name: pods, pods: {selector: LABEL=VALUE, port: PORT}, command: [SERVER, "--port={port}"]}"#.into()
    });
    let mut by_name = BTreeMap::<&str, Vec<String>>::new();
    for host in hosts.iter().filter(|it| !it.starts_with('[') && !of_copies.contains(&domain(it))) {
        let labels = Vec::from_iter(host.split(':').next().unwrap_or_default().split('.'));
        let name = match labels[..] {
            [.., "amazonaws", "com"] => "aws",
            [first, ..] if first.starts_with(char::is_alphabetic) && is_valid_name(first) => first,
            _ => "api",
        };
        by_name.entry(name).or_default().push(serde_json::json!(host).to_string());
    }
    let entry = |(name, hosts): (&str, Vec<String>)| {
        format!(
            r#"- {{name: {name}, hosts: [{}], command: [SERVER, "--port={{port}}"]}}"#,
            hosts.join(", ")
        )
    };
    by_name.into_iter().map(entry).chain(of_pods).collect()
}

/// A PASS says so, since the subject may have been idle for want of them.
pub(super) fn unserved(all: &[Egress]) -> Option<String> {
    let hosts = Vec::from_iter(all.iter().filter_map(|egress| match egress {
        Egress::Throughout { host } => Some(host.as_str()),
        _ => None,
    }));
    let named = match hosts[..] {
        [] => return None,
        [first, _, _, ..] => format!("{first} and {} other hosts", hosts.len() - 1),
        _ => hosts.join(", "),
    };
    Some(format!("but its calls to {named} kept failing throughout, since nobody serves them"))
}

/// YAML would read an IPv6 address in brackets as a list.
fn allow_line(hosts: &[&str]) -> String {
    let quoted =
        |host: &&str| if host.starts_with('[') { format!("\"{host}\"") } else { (*host).into() };
    format!("allow: [{}]", Vec::from_iter(hosts.iter().map(quoted)).join(", "))
}

#[test]
fn hosts_that_are_named_after_the_work_get_one_entry_for_its_pods() {
    let entries = service_entries(&["db-rest.default", "db-newwork0-rest.default", "vault.corp"]);
    assert_eq!(entries.len(), 2, "{entries:?}");
    assert!(entries[0].contains("vault.corp") && entries[1].contains("pods: {selector"));
}
