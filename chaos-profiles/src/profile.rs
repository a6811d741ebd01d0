//! A profile, its rules and its steps.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::expectations::{NoPanic, Reconciles, Recovers, Succeeds, Survives};
use crate::{Anchor, Clause, Expectation, Fault, Matcher, OneOrMany, ReplicaName, Stage, TimeSpan};

pub(crate) const VERSION: u32 = 1;
const DEFAULT_SETTLE: Duration = Duration::from_secs(10);
const DEFAULT_ENDLESS_DURATION: Duration = Duration::from_secs(30);

/// Faults to inject, and what the subject must do about them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// The version of the profile language.
    #[serde(default = "first_version")]
    #[schemars(range(min = 1, max = 1))]
    pub version: u32,
    /// Defaults to the file's name.
    #[serde(default)]
    pub name: String,
    /// What goes wrong, in a sentence.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The report or convention that it comes from.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// Values that `$name` stands for, and that `--set name=value` overrides.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, crate::Globs>")]
    pub params: BTreeMap<String, OneOrMany<String>>,
    /// Commands and restarts that give the subject work or disturb it, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// What happens to the work, one thing after the other. `endState` judges each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Stage>,
    /// The rules.
    #[serde(default)]
    pub faults: Vec<Rule>,
    /// Defaults to survives, noPanic and, unless a rule is endless, recovers and an optional reconciles.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<OneOrMany<Expectation>>,
    /// How long to keep watching once everything is decided. Defaults to 10s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settle: Option<TimeSpan>,
    /// The shortest the run may be. Defaults to 30s where a rule is endless.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<TimeSpan>,
}

fn first_version() -> u32 {
    1
}

impl Profile {
    /// The expectations to judge: defaults filled in, and `survives` read as `succeeds` for a job.
    pub fn expectations(&self, job: bool) -> Vec<Expectation> {
        let mut all = self.expect.as_deref().map(<[_]>::to_vec).unwrap_or_else(|| {
            let mut defaults = vec![
                Expectation::Survives(Survives::default()),
                Expectation::NoPanic(NoPanic::default()),
            ];
            if !self.faults.is_empty() && !self.has_endless_rule() {
                defaults.push(Expectation::Recovers(Recovers::default()));
                let optional = Reconciles { optional: Some(true), ..Reconciles::default() };
                defaults.push(Expectation::Reconciles(optional));
            }
            defaults
        });
        for expectation in all.iter_mut().filter(|_| job) {
            if let Expectation::Survives(survives) = expectation {
                *expectation =
                    Expectation::Succeeds(Succeeds { name: survives.name.take(), within: None });
            }
        }
        all
    }

    /// Whether it lists an expectation of this kind.
    pub fn expects(&self, kind: &str) -> bool {
        self.expect.iter().flatten().any(|it| it.kind() == kind)
    }

    pub fn has_endless_rule(&self) -> bool {
        self.faults.iter().any(Rule::is_endless)
    }

    /// Whether it has steps, `converges` or `holds`.
    pub fn has_commands(&self) -> bool {
        let polls =
            |e: &Expectation| matches!(e, Expectation::Converges(_) | Expectation::Holds(_));
        !self.steps.is_empty() || self.expect.iter().flatten().any(polls)
    }

    pub fn settle(&self) -> Duration {
        self.settle.map_or(DEFAULT_SETTLE, |settle| settle.0)
    }

    pub fn shortest_run(&self) -> Duration {
        let default =
            if self.has_endless_rule() { DEFAULT_ENDLESS_DURATION } else { Duration::ZERO };
        self.duration.map_or(default, |duration| duration.0)
    }

    pub fn rule_index(&self, name: &str) -> Option<usize> {
        self.faults.iter().position(|rule| rule.name == name)
    }

    /// The clauses of every expectation.
    pub fn expectation_clauses(&self) -> impl Iterator<Item = &Clause> {
        let scopes = self.expect.iter().flatten().map(Expectation::scope);
        scopes.flat_map(|scope| [scope.matcher, scope.before]).flatten().flatten()
    }

    /// Every target that the profile names, once each.
    pub fn target_names(&self) -> Vec<&str> {
        let in_rules = self.faults.iter().map(|rule| rule.target.as_str());
        let triggers = self.faults.iter().flat_map(|rule| rule.trigger.iter().flatten());
        let in_clauses = triggers
            .chain(self.expectation_clauses())
            .filter_map(|clause| clause.target.as_deref());
        let in_expectations = self.expect.iter().flatten().filter_map(|e| e.scope().target);
        let mut names = Vec::new();
        for name in in_rules.chain(in_clauses).chain(in_expectations) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }
}

/// One fault, the traffic it applies to, and when.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// For reports, `trigger` and `from`. Defaults to TARGET-FAULT.
    #[serde(default)]
    pub name: String,
    /// The dependency to break.
    pub target: String,
    /// The traffic to hit. Defaults to all of it.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub matcher: Option<Matcher>,
    /// Traffic to spare.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub except: Option<Matcher>,
    /// The fault.
    pub inject: Fault,
    /// Starts this rule's clock at the first matching response, or at another rule's first hit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Matcher>,
    /// The stages through which the window is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub during: Option<OneOrMany<String>>,
    /// How long after time zero, or after the trigger, the window opens.
    #[serde(default)]
    pub after: TimeSpan,
    /// How long the window stays open.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    pub length: Option<TimeSpan>,
    /// Opens the window again with this period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<TimeSpan>,
    /// How many windows there are in all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u32>,
    /// Lets this many matches pass first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<u64>,
    /// Hits at most this many matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<u64>,
    /// The chance that a match is hit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1))]
    pub probability: Option<f64>,
    /// What happens to held traffic when the window closes.
    #[serde(default)]
    pub release: Release,
    /// The run may pass although this rule hit nothing.
    #[serde(default)]
    pub optional: bool,
}

impl Rule {
    /// From the first window's start to the last one's end, if time alone ends the rule.
    pub fn span(&self) -> Option<Duration> {
        let length = self.length?.0;
        match self.every {
            None => Some(length),
            Some(every) => Some(every.0.saturating_mul(self.repeat?.saturating_sub(1)) + length),
        }
    }

    /// Whether what it does to an open connection or stream stays done after its window.
    pub fn outlasts_its_window(&self) -> bool {
        self.inject.ends_open_flows() || self.release == Release::Never
    }

    pub fn is_endless(&self) -> bool {
        self.span().is_none() && self.times.is_none() && self.during.is_none()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Release {
    /// It is delivered, in order.
    #[default]
    OnEnd,
    /// It stays dead.
    Never,
}

/// A command, or a restart, a crash or a freeze of the subject.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// A shell command, run against the real cluster. Params are in its environment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Stops the subject and starts it again.
    #[serde(default)]
    pub restart: bool,
    /// Kills the subject with SIGKILL and starts it again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub crash: bool,
    /// Stops the subject's processes for this long, as a paused VM does, and lets them go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freeze: Option<TimeSpan>,
    /// The replica to restart, crash or freeze: leader, standby, or a number. Defaults to all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica: Option<ReplicaName>,
    /// How long after `from` the step is due.
    #[serde(default)]
    pub after: TimeSpan,
    /// The moment that `after` counts from.
    #[serde(default)]
    pub from: Anchor,
}
