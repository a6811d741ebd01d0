//! From bytes to a checked profile.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use serde::Deserialize;

use crate::document::{Document, DocumentError, Format};
use crate::profile::VERSION;
use crate::{Expectation, Profile, TargetShape, check, params};

pub const MAX_PROFILE_BYTES: usize = 1 << 20;
const FORMAT: Format = Format { max_bytes: MAX_PROFILE_BYTES, secret: false, strict: true };

/// A profile that is sound in itself, kept with its source so that later errors can point at a line.
#[derive(Clone, Debug)]
pub struct LoadedProfile {
    profile: Profile,
    document: Document,
}

impl LoadedProfile {
    /// Reads YAML or JSON. `source` names the input in errors, and the profile if it has no name.
    pub fn read(
        source: &str,
        input: impl Read,
        overrides: &BTreeMap<String, String>,
    ) -> Result<Self, DocumentError> {
        let mut document = Document::read(source, input, FORMAT)?;
        check_version(&document)?;
        params::substitute(&mut document, overrides, MAX_PROFILE_BYTES)?;
        let mut profile: Profile = document.deserialize()?;
        if profile.name.is_empty() {
            profile.name = std::path::Path::new(source)
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
        }
        check::size(&profile).map_err(|flaw| flaw.in_document(&document))?;
        name_rules(&mut profile);
        check::alone(&profile).map_err(|flaw| flaw.in_document(&document))?;
        Ok(Self { profile, document })
    }

    /// The names under `params`, whatever else may be wrong with the profile.
    pub fn declared_params(source: &str, input: impl Read) -> Result<Vec<String>, DocumentError> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            params: BTreeMap<String, serde::de::IgnoredAny>,
        }
        Ok(Document::read(source, input, FORMAT)?
            .deserialize::<Head>()?
            .params
            .into_keys()
            .collect())
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Points the profile at other targets. `mapping` goes from the profile's names to theirs, and `*` stands for the rest.
    pub fn rename_targets(
        &mut self,
        mapping: &BTreeMap<String, String>,
    ) -> Result<(), DocumentError> {
        let mut renamed = serde_json::to_value(&self.profile).unwrap_or_default();
        rename(&mut renamed, mapping);
        self.profile = serde_json::from_value(renamed)
            .map_err(|error| self.document.error_at("", error.to_string(), ""))?;
        Ok(())
    }

    /// Checks that every target exists and can carry what the profile asks of it.
    pub fn check_targets(&self, targets: &[TargetShape]) -> Result<(), DocumentError> {
        check::against(&self.profile, targets).map_err(|flaw| flaw.in_document(&self.document))
    }

    /// Checks that the profile can be decided by a run that nobody will clear.
    pub fn check_ends_by_itself(&self) -> Result<(), DocumentError> {
        let waits_for_the_end = |e: &Expectation| matches!(e, Expectation::Recovers(recovers) if recovers.from.is_none());
        match self.profile.faults.iter().position(|rule| rule.is_endless()) {
            Some(index) if self.profile.expectations(false).iter().any(waits_for_the_end) => {
                Err(self.document.error_at(
                    &format!("faults/{index}"),
                    "this rule never ends, so `recovers` could never be decided",
                    "end it with `for`, `times` or `repeat`, or give `recovers` a `from`",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Checks that the profile needs no subject to restart.
    pub fn check_no_restarts(&self) -> Result<(), DocumentError> {
        if !self.profile.stages.is_empty() {
            return Err(self.document.error_at(
                "stages",
                "only `brownout run` can lead a subject through stages",
                "use `steps` and `converges`",
            ));
        }
        match self.profile.steps.iter().position(|step| step.run.is_none()) {
            Some(index) => Err(self.document.error_at(
                &format!("steps/{index}"),
                "only `brownout run` has a subject to restart",
                "use `run:` with a command that restarts it; under --workload, pass --replicas 2",
            )),
            None => Ok(()),
        }
    }
}

fn check_version(document: &Document) -> Result<(), DocumentError> {
    match document.version()? {
        None | Some(VERSION) => Ok(()),
        Some(other) => Err(document.error_at(
            "version",
            format!("this Brownout reads profiles of version {VERSION}, not {other}"),
            format!("write `version: {VERSION}`, or upgrade Brownout"),
        )),
    }
}

/// Every `target` key names a target, except inside the maps whose keys are the user's.
fn rename(value: &mut serde_json::Value, mapping: &BTreeMap<String, String>) {
    value.as_array_mut().into_iter().flatten().for_each(|item| rename(item, mapping));
    for (key, value) in value.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value.as_str().and_then(|name| mapping.get(name).or(mapping.get("*"))))
        {
            ("target", Some(name)) => *value = name.as_str().into(),
            ("params" | "inject" | "query" | "header", _) => {}
            _ => rename(value, mapping),
        }
    }
}

fn name_rules(profile: &mut Profile) {
    let mut taken: HashSet<String> = profile.faults.iter().map(|rule| rule.name.clone()).collect();
    for rule in profile.faults.iter_mut().filter(|rule| rule.name.is_empty()) {
        let target: String = rule.target.chars().take(40).collect();
        let base = format!("{target}-{}", rule.inject.name());
        let mut candidates =
            std::iter::once(base.clone()).chain((2..).map(|n| format!("{base}-{n}")));
        rule.name = candidates.find(|name| taken.insert(name.clone())).unwrap_or_default();
    }
}
