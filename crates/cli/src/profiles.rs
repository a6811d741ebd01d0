//! `brownout profiles`.

use std::collections::BTreeMap;

use brownout_base::Error;
use brownout_profiles::{LoadedProfile, TargetShape, json_schema, library};
use brownout_project::profiles;
use brownout_project::profiles::Found;
use brownout_project::targets::Targets;
use brownout_server::TargetPlan;

use crate::args::Profiles;
use crate::exit::Status;
use crate::terminal;

pub fn profiles(command: Profiles) -> Result<Status, Error> {
    match command {
        Profiles::List => terminal::print(list()?),
        Profiles::Show { name } if name.starts_with(library::SUITE_PREFIX) => terminal::print(
            profiles::suite(&name[library::SUITE_PREFIX.len()..])?.profiles.join("\n"),
        ),
        Profiles::Show { name } => {
            let unknown =
                |hint| Error::invalid(format!("there is no built-in profile named `{name}`"), hint);
            terminal::print(library::find(&name).map_err(unknown)?.trim_end())
        }
        Profiles::Schema => terminal::print(format!("{:#}", json_schema())),
        Profiles::Check { profiles, tuning, target, config } => {
            let shapes: Vec<_> = Targets { endpoints: target, config, ..Targets::default() }
                .plan()?
                .iter()
                .map(TargetPlan::shape)
                .collect();
            let results = profiles::load_each(&profiles, &tuning.params())?
                .into_iter()
                .map(|found| check(&found?, &shapes));
            let failures = results.filter_map(Result::err).inspect(terminal::error).count();
            return Ok(if failures == 0 { Status::Pass } else { Status::Usage });
        }
    };
    Ok(Status::Pass)
}

fn list() -> Result<String, Error> {
    let mut rows = vec![["NAME", "TARGETS", "DESCRIPTION"].map(String::from)];
    for (name, text) in library::ALL {
        // These placeholders are invalid on purpose, so that a run cannot start without `--set`.
        let text = text.replace("YOUR-GROUP", "apps").replace("YOUR-RESOURCE", "pods");
        let loaded = LoadedProfile::read(name, text.as_bytes(), &BTreeMap::new())?;
        rows.push([
            (*name).to_owned(),
            loaded.profile().target_names().join(","),
            loaded.profile().description.clone(),
        ]);
    }
    let suites: Vec<_> = library::SUITES
        .iter()
        .map(|suite| [format!("{}{}", library::SUITE_PREFIX, suite.name), suite.description.into()])
        .collect();
    Ok(format!("{}\n\n{}", terminal::table(&rows), terminal::table(&suites)))
}

/// Says what the profile was read as, so that a misreading shows.
fn check(found: &Found, shapes: &[TargetShape]) -> Result<(), Error> {
    if !shapes.is_empty() {
        found.loaded.check_targets(shapes)?;
    }
    let profile = found.loaded.profile();
    let rule = |rule: &brownout_profiles::Rule| {
        let timing = [
            (
                "after",
                Some(rule.after).filter(|after| !after.0.is_zero()).map(|after| after.to_string()),
            ),
            ("for", rule.length.map(|length| length.to_string())),
            ("every", rule.every.map(|every| every.to_string())),
            ("times", rule.times.map(|times| times.to_string())),
        ];
        let timing: String = timing
            .into_iter()
            .filter_map(|(key, value)| Some(format!(", {key} {}", value?)))
            .collect();
        let triggered = if rule.trigger.is_some() { ", triggered" } else { "" };
        let endless = if rule.is_endless() { ", endless" } else { "" };
        [
            "  fault".to_owned(),
            format!(
                "{}: {} on {}{triggered}{timing}{endless}",
                rule.name,
                rule.inject.name(),
                rule.target
            ),
        ]
    };
    let expectations: Vec<_> = profile
        .expectations(false)
        .iter()
        .map(|expectation| expectation.name().to_owned())
        .collect();
    let heading = ["ok".to_owned(), profile.name.clone()];
    let rows: Vec<_> = [heading]
        .into_iter()
        .chain(profile.faults.iter().map(rule))
        .chain([["  expect".into(), expectations.join(", ")]])
        .collect();
    terminal::print(terminal::table(&rows));
    Ok(())
}
