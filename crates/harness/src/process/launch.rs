//! The subject's command line and environment.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use brownout_base::Error;
use brownout_cluster::stand_in::{Mount, Probed};
use brownout_conductor::set_environment;
use brownout_host::files::unwritten;
use brownout_host::process::{Environment, Scratch, find_program};
use brownout_net::Network;
use brownout_profiles::{Protocol, TargetShape, suggest};
use brownout_project::access::APISERVER;
use brownout_project::targets::address_variables;
use brownout_rules::Engine;
use brownout_server::TargetInfo;
use brownout_services::Services;
use brownout_spec::Setting;
use tokio::process::Command;

use super::detours::{home_with, past_web_proxies};
use super::inheritance::{Inheritance, empty_home};
use super::pod::{Pod, name_of_replica};
use crate::sandbox::{Annex, Isolation};

const KUBECONFIG: &str = "{kubeconfig}";
const REPLICA: &str = "{replica}";
const TARGET: &str = "{target:";

pub(crate) struct Launch {
    /// What runs the words in a private network, if anything.
    prefix: Vec<OsString>,
    words: Vec<OsString>,
    inherited: Vec<(OsString, OsString)>,
    environment: Environment,
    folder: PathBuf,
    network: Network,
    /// It has the subject's clock.
    engine: Engine,
    _annex: Option<Annex>,
    pub pod: Option<Pod>,
    _files: Scratch,
}

/// How the subject reaches what it depends on.
pub(crate) struct Ways<'a> {
    pub targets: &'a [TargetInfo],
    pub isolation: Option<&'a Isolation>,
    pub services: &'a Services,
    /// Those of services, and where the subject dials them.
    pub sockets: &'a [Mount],
    pub engine: &'a Engine,
    /// From 1.
    pub replica: u8,
    /// The replica whose name and number it is told.
    pub named_as: u8,
}

impl Launch {
    /// Finds the mistakes that need no running target to be found.
    pub fn check(setting: &Setting, shapes: &[TargetShape]) -> Result<(), Error> {
        let words = &setting.command;
        let names: Vec<_> = shapes.iter().map(|shape| shape.name.as_str()).collect();
        for word in words.iter().filter_map(|word| word.to_str()) {
            if word.contains(KUBECONFIG)
                && !shapes
                    .iter()
                    .any(|shape| shape.name == APISERVER && shape.protocol == Protocol::Kubernetes)
            {
                return Err(no_kubeconfig());
            }
            let mut wanted =
                word.split(TARGET).skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
            if let Some(name) = wanted.find(|name| !names.contains(name)) {
                return Err(Error::invalid(
                    format!("the command has {TARGET}{name}}}, but there is no such target"),
                    suggest(name, &names),
                ));
            }
        }
        match words.first().filter(|program| locate(program, &setting.folder).is_none()) {
            Some(program) => Err(cannot_start(program, "there is no such program")),
            None => Ok(()),
        }
    }

    /// `files` has the pod's volumes, if there is a pod.
    pub fn new(
        setting: &Setting,
        ways: &Ways<'_>,
        mut pod: Option<Pod>,
        files: Scratch,
    ) -> Result<Self, Error> {
        let Ways { targets, isolation, services, sockets, engine, replica, named_as } = *ways;
        let listeners =
            Vec::from_iter(targets.iter().flat_map(|it| &it.endpoints).map(|it| it.listen));
        let annex = isolation
            .filter(|_| replica > 1)
            .map(|it| it.annex(replica, &listeners))
            .transpose()?;
        if let (Some(pod), None) = (&mut pod, isolation) {
            pod.do_without_mounts(files.path()).map_err(|error| unwritten(files.path(), error))?;
        }
        let mut environment =
            address_variables("BROWNOUT_TARGET", targets, |endpoint| endpoint.listen.to_string());
        let placeholders = targets.iter().map(|target| format!("{TARGET}{}}}", target.name));
        let mut values: Vec<_> = placeholders
            .zip(environment.iter().map(|(_, addresses)| addresses.to_string_lossy().into_owned()))
            .collect();
        values.push((REPLICA.into(), named_as.to_string()));
        environment.push(("BROWNOUT_REPLICA".into(), named_as.to_string().into()));
        let inheritance = match (setting.is_confined(), isolation) {
            _ if pod.is_some() => Inheritance::InterpreterOnly,
            (true, Some(_)) => Inheritance::NoWebProxy,
            (true, None) => Inheritance::NoCredentials,
            (false, _) if services.claims().is_some() => Inheritance::NoWebProxy,
            (false, _) => Inheritance::Everything,
        };
        if inheritance.has_own_home() {
            environment.extend(empty_home(&files).map_err(|error| unwritten(files.path(), error))?);
        }
        environment.extend(pod.iter().flat_map(|pod| pod.environment.clone()));
        match targets.iter().find_map(|target| target.kubeconfig.as_ref()) {
            Some(kubeconfig) => {
                let path = files
                    .write("kubeconfig", pod.as_ref().map_or(kubeconfig, |pod| &pod.kubeconfig))?;
                values.push((KUBECONFIG.into(), path.display().to_string()));
                let is_in_cluster = pod.is_some() && isolation.is_some();
                if !inheritance.has_own_home() {
                    let home = home_with(&path, &files);
                    environment.extend(home.map_err(|error| unwritten(files.path(), error))?);
                }
                environment.extend((!is_in_cluster).then(|| ("KUBECONFIG".into(), path.into())));
            }
            None if setting
                .command
                .iter()
                .any(|word| word.to_string_lossy().contains(KUBECONFIG)) =>
            {
                return Err(no_kubeconfig());
            }
            None => {}
        }
        let endpoints = targets.iter().flat_map(|target| &target.endpoints);
        if pod.is_none() {
            environment.extend(past_web_proxies(endpoints.map(|endpoint| endpoint.listen.ip())));
        }
        // Python holds back what it writes to a pipe, so its lines would come late or out of order.
        environment.push(("PYTHONUNBUFFERED".into(), "1".into()));
        environment.extend(setting.variables()?);
        let inherited = inheritance.variables(&setting.allow);
        let earlier = |name: &str| {
            let own = environment.iter().rfind(|(it, _)| it == name).map(|(_, value)| value);
            let value = own.or(inherited.iter().find(|(it, _)| it == name).map(|(_, value)| value));
            value.map(|value| value.to_string_lossy().into_owned())
        };
        let trust = services.trust(&earlier, &files)?;
        environment.extend(trust);
        let fill = |word: &OsString| match word.to_str() {
            Some(text) => values
                .iter()
                .fold(text.to_owned(), |text, (placeholder, value)| {
                    text.replace(placeholder, value)
                })
                .into(),
            None => word.clone(),
        };
        let mut words: Vec<OsString> = setting.command.iter().map(fill).collect();
        let folder = Path::new(".").join(&setting.folder);
        let mut needed: Vec<_> = words.iter().map(|word| folder.join(word)).collect();
        if let ([program, arguments @ ..], Some(pod)) = (&mut words[..], &pod) {
            // The container may set a PATH of its own.
            let found = locate(program, &folder).and_then(|path| std::path::absolute(path).ok());
            needed.extend(found.iter().cloned().chain([folder.clone(), files.path().into()]));
            *program = found.map_or(program.clone(), Into::into);
            if arguments.is_empty() {
                words.extend(pod.arguments.iter().map(Into::into));
            }
        }
        let mounts = Vec::from_iter(pod.iter().flat_map(|pod| &pod.mounts).chain(sockets).cloned());
        let own_name = || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let hostname = pod.as_ref().map_or_else(
            || name_of_replica(own_name().trim_end(), named_as),
            |pod| pod.hostname.clone(),
        );
        let root = (!mounts.is_empty() || named_as > 1).then(|| (&*hostname, &*mounts));
        let prefix =
            isolation.map(|isolation| isolation.command_prefix(annex.as_ref(), root, &needed));
        Ok(Self {
            prefix: prefix.unwrap_or_default(),
            words,
            inherited,
            environment,
            folder,
            network: annex
                .as_ref()
                .map(Annex::network)
                .or(isolation.map(Isolation::network))
                .cloned()
                .unwrap_or_default(),
            engine: engine.clone(),
            _annex: annex,
            pod,
            _files: files,
        })
    }

    pub fn command(&self) -> Command {
        self.in_its_place(&self.words)
    }

    fn in_its_place(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut words =
            self.prefix.iter().map(AsRef::as_ref).chain(words.iter().map(AsRef::as_ref));
        let mut command = Command::new(words.next().unwrap_or_default());
        command.env_clear().envs(self.inherited.iter().cloned());
        set_environment(command.args(words).current_dir(&self.folder), &self.environment);
        command
    }

    pub fn program(&self) -> OsString {
        self.words.first().cloned().unwrap_or_default()
    }
}

impl Probed for Launch {
    fn network(&self) -> &Network {
        &self.network
    }

    async fn sleep(&self, length: std::time::Duration) -> impl Send {
        self.engine.sleep(length).await
    }

    async fn exec(&self, words: &[String]) -> std::io::Result<bool> {
        let mut command = self.in_its_place(words);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        Ok(command.status().await?.success())
    }
}

pub(crate) fn locate(program: &OsStr, folder: &Path) -> Option<PathBuf> {
    let is_path = program.as_encoded_bytes().contains(&b'/');
    find_program(if is_path { folder.join(program) } else { program.into() })
}

pub(crate) fn cannot_start(program: &OsString, cause: impl std::fmt::Display) -> Error {
    Error::invalid(
        format!("cannot start `{}`: {cause}", program.display()),
        "name an executable, as ./NAME if it is in this folder; use `sh -c` for shell syntax",
    )
}

fn no_kubeconfig() -> Error {
    Error::invalid(
        format!("the command has {KUBECONFIG}, but there is no cluster"),
        "pass --kubeconfig FILE, or --local-cluster",
    )
}
