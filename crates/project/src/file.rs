//! The project file, `brownout.yaml`. It is also the format of `--config`, and a stored one: add to it, never rename.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use brownout_base::Error;
use brownout_host::files;
use brownout_profiles::document::{Document, Format};
use brownout_profiles::{Matcher, Mistake, OneOrMany, Pattern, TimeSpan};
use brownout_server::TargetSpec;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::access::ClusterChoice;
use crate::services::{Service, ServiceEntry};

pub const FILE_NAME: &str = "brownout.yaml";
const FORMAT: Format = Format { max_bytes: 1 << 20, secret: false, strict: true };

/// A subject, and what it runs against. Flags override it, and its paths start from its own folder.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "Brownout's project file")]
pub struct Project {
    /// The version of this format.
    #[schemars(range(min = 1, max = 1))]
    pub version: Option<u32>,
    /// A shell command that runs once, before anything else.
    pub build: Option<String>,
    /// The subject: a program and its arguments. {kubeconfig} and {target:NAME} are replaced.
    pub command: Option<OneOrMany<String>>,
    /// Starts a throwaway etcd and kube-apiserver.
    #[serde(default)]
    pub local_cluster: bool,
    /// Runs kube-controller-manager and a simulated node in the local cluster.
    #[serde(default)]
    pub controllers: bool,
    /// A cluster to use in place of a local one.
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context.
    pub context: Option<String>,
    /// Manifests, kustomizations and Helm charts for the local cluster.
    pub apply: Option<OneOrMany<PathBuf>>,
    /// CRDs to apply from vendor/ or the modules of go.mod, as PLURAL.GROUP.
    pub crds: Option<OneOrMany<String>>,
    /// Values files for the charts.
    pub values: Option<OneOrMany<PathBuf>>,
    /// For the charts, and for objects that name none.
    pub namespace: Option<String>,
    /// The container that the subject stands in for: KIND/NAME or KIND/NAME:CONTAINER.
    #[serde(rename = "as")]
    pub stand_in: Option<String>,
    /// The objects that the subject is meant to act on.
    pub work: Option<OneOrMany<PathBuf>>,
    /// The subject is one-shot, and should exit 0.
    #[serde(default)]
    pub job: bool,
    /// Time zero is when the subject prints a matching line.
    pub start_when: Option<Pattern>,
    /// Whether `run` skips the time in which the subject is idle.
    pub clock: Option<Clock>,
    /// How many copies of the subject `run` starts. {replica} in `command` is each one's number.
    #[schemars(range(min = 1, max = 8))]
    pub replicas: Option<u8>,
    /// When the subject gets a private network.
    pub isolate: Option<Isolate>,
    /// TCP ports of an isolated subject for the host to reach: PORT, HOST_PORT:PORT or IP:HOST_PORT:PORT.
    pub publish: Option<OneOrMany<String>>,
    /// What the subject of a local cluster may dial beyond this machine: HOST, HOST:PORT, *.DOMAIN, or * for anything.
    pub allow: Option<OneOrMany<String>>,
    /// Variables for the subject. One with no value is taken from Brownout's own environment.
    #[serde(default)]
    pub env: BTreeMap<String, Option<String>>,
    /// How long the subject may take over each finalizer of the work, on your own cluster.
    pub cleanup_timeout: Option<TimeSpan>,
    /// Further dependencies to stand in front of.
    #[serde(default)]
    pub targets: Vec<TargetSpec>,
    /// The other APIs that the subject depends on. Brownout serves each, and stands in front of it.
    #[serde(default)]
    services: Vec<ServiceEntry>,
    /// For `explore`: manifests that change the work, each in a stage of its own.
    pub change: Option<OneOrMany<PathBuf>>,
    /// For `explore`: where a difference does not count, as RESOURCE, /POINTER or RESOURCE/POINTER.
    pub ignore: Option<OneOrMany<String>>,
    /// For `explore`: the calls that get no fault.
    pub skip: Option<Matcher>,
    /// For `explore`: the least severity that fails it.
    pub fail_on: Option<String>,
    /// For `explore`: a file with the ids of accepted findings.
    pub known: Option<PathBuf>,

    #[serde(skip)]
    document: Option<Document>,
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Isolate {
    #[default]
    Auto,
    Always,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    Auto,
    Real,
    Fast,
}

/// A command that is one line is split as a shell would.
pub fn command_words(written: &[String]) -> Result<Vec<String>, Mistake> {
    let [line] = written else { return Ok(written.to_vec()) };
    shlex::split(line).ok_or_else(|| {
        Mistake::new("a quote is not closed", "close it, or write the command as a list")
    })
}

impl Project {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let document = Document::read(&path.display().to_string(), files::open(path)?, FORMAT)?;
        if document.version()?.is_some_and(|version| version != 1) {
            let cause = "this Brownout reads config files of version 1";
            return Err(document
                .error_at("version", cause, "write `version: 1`, or upgrade Brownout")
                .into());
        }
        let project: Self = document.deserialize()?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let placed = |(index, spec): (usize, TargetSpec)| {
            spec.written_at(document.place_of(&format!("targets/{index}")), folder)
        };
        let targets = project.targets.into_iter().enumerate().map(placed).collect();
        Ok(Self { targets, document: Some(document), folder: folder.into(), ..project })
    }

    pub fn json_schema() -> serde_json::Value {
        schemars::schema_for!(Self).into()
    }

    /// The one in the current folder, or an empty one.
    pub fn of_current_folder() -> Result<Self, Error> {
        let path = Path::new(FILE_NAME);
        if path.exists() { Self::read(path) } else { Ok(Self::default()) }
    }

    pub fn cluster(&self) -> ClusterChoice {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| self.folder.join(path).into());
        ClusterChoice::new(kubeconfig, self.context.clone())
    }

    pub fn services(&self) -> Result<Vec<Service>, Error> {
        Service::all_of(&self.services, &self.folder)
            .map_err(|(key, mistake)| self.mistake(&format!("services/{key}"), &mistake))
    }

    pub fn mistake(&self, key: &str, mistake: &Mistake) -> Error {
        self.error(key, &mistake.cause, &mistake.fix)
    }

    /// Empty for the current folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A key's paths, as seen from the current folder.
    pub fn paths(&self, given: &Option<OneOrMany<PathBuf>>) -> Vec<PathBuf> {
        let given = given.iter().flatten();
        given
            .map(|path| if path == Path::new("-") { path.clone() } else { self.folder.join(path) })
            .collect()
    }

    /// An error that points at the line of `key`.
    pub fn error(&self, key: &str, cause: &str, hint: &str) -> Error {
        match &self.document {
            Some(document) => document.error_at(key, cause, hint).into(),
            None => Error::invalid(cause, hint),
        }
    }
}
