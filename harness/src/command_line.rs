//! The command that repeats a run, printed from its spec.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use brownout_host::targets::Targets;

use crate::{Isolate, RunSpec, Setting};

const SECRET_NAMES: [&str; 4] = ["token", "password", "secret", "apikey"];

pub struct CommandLine(Vec<String>);

impl CommandLine {
    pub fn new(subcommand: &str) -> Self {
        Self(vec!["brownout".into(), subcommand.into()])
    }

    pub fn words(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.extend(words.into_iter().map(|word| word.as_ref().to_string_lossy().into_owned()));
        self
    }

    pub fn switch(self, flag: &str, is_on: bool) -> Self {
        self.words(is_on.then_some(flag))
    }

    /// The flag once for each value.
    pub fn flag(self, flag: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        values.into_iter().fold(self, |line, value| match value.as_ref().to_string_lossy() {
            value if value.starts_with('-') && value != "-" => {
                line.words([format!("{flag}={value}")])
            }
            value => line.words([flag, &value]),
        })
    }

    pub fn params(self, params: &BTreeMap<String, String>) -> Self {
        self.flag("--set", params.iter().map(|(name, value)| format!("{name}={value}")))
    }

    pub fn targets(self, targets: &Targets) -> Self {
        self.flag("--kubeconfig", &targets.kubeconfig)
            .flag("--context", &targets.context)
            .flag("--target", &targets.endpoints)
            .flag("--config", &targets.config)
    }

    /// It ends with the subject, so nothing can follow.
    pub fn setting(self, setting: &Setting) -> Self {
        let Setting { command, targets, local_cluster, apply, job, start_when, isolate, publish } =
            setting;
        let isolate = match isolate {
            Isolate::Auto => None,
            Isolate::Always => Some("always"),
            Isolate::Never => Some("never"),
        };
        self.targets(targets)
            .switch("--local-cluster", *local_cluster)
            .flag("--apply", apply)
            .switch("--job", *job)
            .flag("--start-when", start_when.iter().map(ToString::to_string))
            .flag("--isolate", isolate)
            .flag("--publish", publish.iter().map(ToString::to_string))
            .words(["--"])
            .words(command)
    }

    /// For people, and so without credentials.
    pub fn masked(self) -> Vec<String> {
        masked(self.0)
    }
}

impl RunSpec {
    /// The command that runs `profile` as this spec would, but for its seed and its files.
    pub fn command_line(&self, profile: &str, params: &BTreeMap<String, String>) -> Vec<String> {
        CommandLine::new("run")
            .words([profile])
            .params(params)
            .flag("--timeout", self.timeout.map(|timeout| format!("{}ms", timeout.as_millis())))
            .switch("--no-control", self.no_control)
            .switch("--quiet", self.quiet)
            .setting(&self.setting)
            .masked()
    }
}

/// Reports get passed around, and a subject may take credentials as arguments.
fn masked(mut words: Vec<String>) -> Vec<String> {
    let is_secret = |name: &str| {
        SECRET_NAMES
            .iter()
            .any(|secret| name.to_ascii_lowercase().replace(['-', '_'], "").ends_with(secret))
    };
    let mut follows_flag = false;
    for word in &mut words {
        let is_flag = word.starts_with('-') && !word.contains('=') && is_secret(word);
        match word.split_once('=') {
            _ if std::mem::replace(&mut follows_flag, is_flag) => *word = "REDACTED".into(),
            Some((name, _)) if is_secret(name) => *word = format!("{name}=REDACTED"),
            _ => {
                if let Some((before, _)) = word.split_once("Bearer ") {
                    *word = format!("{before}Bearer REDACTED");
                }
            }
        }
    }
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn credentials_in_arguments_are_masked() {
        let given =
            ["--api-key", "a", "DB_PASSWORD=b", "Authorization: Bearer c", "--token-file=d"];
        assert_eq!(
            super::masked(given.map(String::from).into()).join(" "),
            "--api-key REDACTED DB_PASSWORD=REDACTED Authorization: Bearer REDACTED --token-file=d"
        );
    }
}
