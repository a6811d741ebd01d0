//! The subject's command line and environment.

use std::ffi::OsString;

use brownout_host::process::{Scratch, find_program};
use brownout_host::targets::{APISERVER, Environment, address_variables};
use brownout_profiles::{Protocol, TargetShape, suggest};
use brownout_server::{Error, TargetInfo};
use tokio::process::Command;

const KUBECONFIG: &str = "{kubeconfig}";
const TARGET: &str = "{target:";

pub(crate) struct Launch {
    /// What runs the words in a private network, if anything.
    prefix: Vec<OsString>,
    words: Vec<OsString>,
    environment: Environment,
}

impl Launch {
    /// Finds the mistakes that need no running target to be found.
    pub fn check(words: &[OsString], shapes: &[TargetShape]) -> Result<(), Error> {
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
        match words.first().filter(|program| find_program(program, None).is_none()) {
            Some(program) => Err(cannot_start(program, "there is no such program")),
            None => Ok(()),
        }
    }

    pub fn new(
        prefix: Vec<OsString>,
        words: &[OsString],
        targets: &[TargetInfo],
        scratch: &Scratch,
    ) -> Result<Self, Error> {
        let mut environment =
            address_variables("BROWNOUT_TARGET", targets, |endpoint| endpoint.listen.to_string());
        let placeholders = targets.iter().map(|target| format!("{TARGET}{}}}", target.name));
        let mut values: Vec<_> = placeholders
            .zip(environment.iter().map(|(_, addresses)| addresses.to_string_lossy().into_owned()))
            .collect();
        match targets.iter().find_map(|target| target.kubeconfig.as_ref()) {
            Some(kubeconfig) => {
                let path = scratch.write("kubeconfig", kubeconfig)?;
                values.push((KUBECONFIG.into(), path.display().to_string()));
                environment.push(("KUBECONFIG".into(), path.into()));
            }
            None if words.iter().any(|word| word.to_string_lossy().contains(KUBECONFIG)) => {
                return Err(no_kubeconfig());
            }
            None => {}
        }
        // Python holds back what it writes to a pipe, so its lines would come late or out of order.
        environment.push(("PYTHONUNBUFFERED".into(), "1".into()));
        let fill = |text: &str| {
            values.iter().fold(text.to_owned(), |text, (placeholder, value)| {
                text.replace(placeholder, value)
            })
        };
        Ok(Self {
            prefix,
            words: words
                .iter()
                .map(|word| word.to_str().map_or_else(|| word.clone(), |text| fill(text).into()))
                .collect(),
            environment,
        })
    }

    pub fn command(&self) -> Command {
        let mut words = self.prefix.iter().chain(&self.words);
        let mut command = Command::new(words.next().cloned().unwrap_or_default());
        command.args(words).envs(self.environment.iter().cloned());
        command
    }

    pub fn program(&self) -> OsString {
        self.words.first().cloned().unwrap_or_default()
    }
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
