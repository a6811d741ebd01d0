//! One choice of a program, an install and work, and the lines of the project file that say it.

use std::collections::BTreeMap;

use brownout_base::shell_words;
use brownout_cluster::Fields;
use serde_json::{Value, json};

use crate::install::{Install, Installs};
use crate::part::Part;
use crate::program::{self, Program};
use crate::survey::Survey;
use crate::work::{self, Sample, Samples};

/// Its remarks are entries, which stand below the key.
pub(crate) const SERVICES: &str = "services";
const MOST_NAMED: usize = 4;

#[derive(Clone)]
pub(crate) struct Draft {
    /// The first is the one that runs.
    pub programs: Vec<Program>,
    pub install: Install,
    pub samples: Samples,
    pub work: Vec<Sample>,
    pub namespace: Option<String>,
    /// Beside the program's own.
    pub variables: BTreeMap<String, String>,
    pub remarks: Vec<Remark>,
}

/// A comment above one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub key: &'static str,
    pub text: String,
}

/// Where the files of a draft are.
pub(crate) struct Paths {
    pub apply: Vec<String>,
    pub values: Vec<String>,
    pub work: Vec<String>,
}

impl Draft {
    pub fn first(survey: &Survey, installs: &Installs) -> Self {
        let mut draft = Self::of(survey, installs.ranked.first().cloned().unwrap_or_default());
        installs.passed_over.iter().for_each(|text| draft.remark("apply", text));
        draft
    }

    pub fn of(survey: &Survey, install: Install) -> Self {
        let samples = work::candidates(survey, &install);
        let mut draft = Self {
            programs: program::candidates(survey, install.workload.as_ref()),
            work: samples.rounds().into_iter().next().unwrap_or_default(),
            samples,
            namespace: None,
            variables: BTreeMap::new(),
            remarks: Vec::new(),
            install,
        };
        draft.namespace = draft.own_namespace().filter(|_| draft.watches_one_namespace());
        draft
    }

    /// The operator's, unless that is the default.
    pub fn own_namespace(&self) -> Option<String> {
        let namespace = self.install.workload.as_ref()?.object.namespace();
        (!matches!(namespace, "" | "default")).then(|| namespace.into())
    }

    fn watches_one_namespace(&self) -> bool {
        let containers = self.install.workload.iter().map(|workload| &workload.container);
        let limits = |variable: &Value| {
            let name = variable.text("/name");
            let is_set = !variable.text("/value").is_empty() || variable["valueFrom"].is_object();
            name.contains("WATCH") && name.contains("NAMESPACE") && is_set
        };
        containers.flat_map(|container| container.items("/env")).any(limits)
            || self.install.objects().all(|object| object.kind() != "ClusterRoleBinding")
    }

    pub fn remark(&mut self, key: &'static str, text: impl Into<String>) {
        let remark = Remark { key, text: text.into() };
        if !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }

    pub fn work_parts(&self) -> impl Iterator<Item = &Part> {
        self.work.iter().map(|sample| &sample.part)
    }

    /// Adds to the work what its samples name. Returns whether there was any.
    pub fn add_companions(&mut self, survey: &Survey) -> bool {
        let samples = self.work.len();
        let own = self.work.iter().filter(|it| self.samples.contains(it));
        let named = own.flat_map(|it| work::companions(survey, &self.install, &it.part));
        for part in Vec::from_iter(named) {
            if !part.overlaps(self.work_parts().flat_map(|it| &it.objects)) {
                self.work.push(Sample { kind: part.objects[0].kind().into(), part });
            }
        }
        self.work.len() > samples
    }

    /// What has been tried is no guess.
    pub fn all_remarks(&self, is_proven: bool) -> Vec<Remark> {
        let workload = self.install.workload.as_ref();
        let others = Vec::from_iter(self.programs.iter().skip(1).map(|it| it.source.clone()));
        let guess = |others: &[String]| {
            let named = others[..others.len().min(MOST_NAMED)].join(", ");
            (!others.is_empty() && !is_proven).then(|| format!("A guess. There is also {named}."))
        };
        let say = |holds: bool, text: &str| holds.then(|| text.to_owned());
        let no_workload = "No workload was found, so it runs with an administrator's rights.";
        let no_sample = "Give an object for the operator to act on, or only its traffic is judged.";
        let own = [
            ("command", guess(&others)),
            (
                "command",
                say(
                    self.programs.is_empty(),
                    "No program was found. Give the one that the container runs.",
                ),
            ),
            (
                "apply",
                say(
                    self.install.parts.is_empty(),
                    "No manifests were found. Give the CRDs, a kustomization or a chart.",
                ),
            ),
            ("as", workload.and_then(|workload| guess(&workload.others))),
            ("as", say(self.install.source.is_empty(), no_workload)),
            ("work", say(self.work.is_empty(), no_sample)),
        ];
        let own = own.into_iter().filter_map(|(key, text)| Some(Remark { key, text: text? }));
        let notes =
            self.install.notes.iter().map(|text| Remark { key: "apply", text: text.clone() });
        own.chain(notes).chain(self.remarks.iter().cloned()).collect()
    }

    /// In the order of the file. A key with no value is left out.
    pub fn entries(&self, paths: Paths) -> [(&'static str, Option<Value>); 12] {
        let program = self.programs.first();
        let list = |items: Vec<String>| (!items.is_empty()).then(|| items.into());
        let own = program.iter().flat_map(|program| program.variables.iter().cloned());
        let variables = BTreeMap::from_iter(own.chain(self.variables.clone()));
        let crds = self.install.apis.borrowed.iter().map(|crd| crd.name().to_owned());
        [
            ("version", Some(1.into())),
            ("build", program.and_then(|program| Some(program.build.clone()?.into()))),
            ("command", program.map(|program| one_line(&program.command))),
            ("env", (!variables.is_empty()).then(|| json!(variables))),
            ("local-cluster", Some(true.into())),
            ("controllers", Some(true.into())),
            ("crds", list(crds.collect())),
            ("apply", list(paths.apply)),
            ("values", list(paths.values)),
            ("namespace", self.namespace.clone().map(Into::into)),
            ("as", self.install.workload.as_ref().map(|workload| workload.title.clone().into())),
            ("work", list(paths.work)),
        ]
    }
}

/// A list only where words would need quotes.
fn one_line(words: &[String]) -> Value {
    let line = shell_words(words);
    if words.len() > 1 && line.contains('\'') { words.into() } else { line.into() }
}
