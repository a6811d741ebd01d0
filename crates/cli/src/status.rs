//! `ctl status` and `ctl events`.

use std::time::{Duration, SystemTime};

use brownout_base::{Error, printable};
use brownout_proto::v1;
use brownout_remote::Instance;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::args::Events;
use crate::exit::Status;
use crate::terminal;

pub async fn status(instances: &[Instance], as_json: bool) -> Result<Status, Error> {
    for (instance, status) in instances
        .iter()
        .zip(try_join_all(instances.iter().map(|instance| instance.status(0))).await?)
    {
        match as_json {
            true => terminal::print(to_json(&instance.address, &status)),
            false if instance.prefix.is_empty() => terminal::print(to_text(&status)),
            false => {
                terminal::print(format!("{}\n{}\n", instance.prefix.trim_end(), to_text(&status)))
            }
        };
    }
    Ok(Status::Pass)
}

/// `PROTOCOL_TCP` as `tcp`.
fn word(enum_name: &str) -> String {
    enum_name.rsplit('_').next().unwrap_or_default().to_lowercase()
}

fn elapsed(run: &v1::RunStatus) -> f64 {
    run.elapsed
        .and_then(|elapsed| Duration::try_from(elapsed).ok())
        .unwrap_or_default()
        .as_secs_f64()
}

fn to_text(status: &v1::StatusResponse) -> String {
    let mut targets = vec![["TARGET", "PROTOCOL", "LISTEN", "UPSTREAM"].map(String::from)];
    for target in &status.targets {
        let row = |endpoint: &v1::Endpoint| {
            [
                target.name.clone(),
                word(target.protocol().as_str_name()),
                endpoint.listen.clone(),
                endpoint.upstream.clone(),
            ]
        };
        targets.extend(target.endpoints.iter().map(row));
    }
    let mut rules = vec![
        ["ID", "PROFILE", "STATE", "RULE", "FAULT", "TARGET", "ACTIVE", "HITS"].map(String::from),
    ];
    for run in &status.runs {
        let no_rules = [v1::RuleStatus { name: "-".into(), hits: Some(0), ..Default::default() }];
        for rule in if run.rules.is_empty() { &no_rules } else { &run.rules[..] } {
            let active = if rule.active { "yes" } else { "no" };
            let hits = rule.hits.map_or("not observed".into(), |hits| hits.to_string());
            let state = word(run.state().as_str_name());
            rules.push([
                run.id.to_string(),
                run.profile.clone(),
                state,
                rule.name.clone(),
                rule.inject.clone(),
                rule.target.clone(),
                active.into(),
                hits,
            ]);
        }
    }
    let targets = if status.targets.is_empty() {
        "There are no targets.".into()
    } else {
        terminal::table(&targets)
    };
    format!(
        "{targets}\n\n{}",
        if status.runs.is_empty() {
            "No profile has been applied.".into()
        } else {
            terminal::table(&rules)
        }
    )
}

fn to_json(address: &str, status: &v1::StatusResponse) -> Value {
    let endpoint =
        |endpoint: &v1::Endpoint| json!({"listen": endpoint.listen, "upstream": endpoint.upstream});
    let target = |target: &v1::Target| json!({"name": target.name, "protocol": word(target.protocol().as_str_name()), "endpoints": Value::from_iter(target.endpoints.iter().map(endpoint))});
    let rule = |rule: &v1::RuleStatus| json!({"name": rule.name, "target": rule.target, "inject": rule.inject, "active": rule.active, "hits": rule.hits});
    let run = |run: &v1::RunStatus| {
        json!({
            "id": run.id, "profile": run.profile, "seed": run.seed, "state": word(run.state().as_str_name()),
            "seconds": elapsed(run), "rules": Value::from_iter(run.rules.iter().map(rule)),
        })
    };
    let targets = Value::from_iter(status.targets.iter().map(target));
    let runs = Value::from_iter(status.runs.iter().map(run));
    json!({"control": address, "version": status.version, "cursor": status.cursor, "targets": targets, "runs": runs})
}

pub async fn events(instances: &[Instance], args: &Events) -> Result<Status, Error> {
    let print = async |instance: &Instance| {
        let filter = v1::EventFilter {
            target: args.target.clone().unwrap_or_default(),
            ..Default::default()
        };
        let request = v1::EventsRequest {
            cursor: 0,
            filter: Some(filter),
            follow: args.follow,
            with_json: args.json,
        };
        instance.events(request, |response| terminal::print(event_line(instance, response))).await
    };
    try_join_all(instances.iter().map(print)).await.map(|_| Status::Pass)
}

fn event_line(instance: &Instance, response: v1::EventsResponse) -> String {
    match response.json.strip_prefix('{') {
        Some(_) if instance.prefix.is_empty() => response.json,
        Some(fields) => format!("{{\"control\":{},{fields}", json!(instance.address)),
        None => {
            let event = response.event.unwrap_or_default();
            let time = event
                .time
                .and_then(|time| SystemTime::try_from(time).ok())
                .unwrap_or(SystemTime::UNIX_EPOCH);
            format!(
                "{}  {}{}",
                humantime::format_rfc3339_millis(time),
                instance.prefix,
                printable(&event.summary)
            )
        }
    }
}
