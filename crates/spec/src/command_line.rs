//! The command that repeats a run, printed from its spec.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use brownout_project::FILE_NAME;
use brownout_project::targets::Targets;
use brownout_server::is_secret_param;

use crate::{Isolate, RunSpec, Setting};

const SECRET_NAMES: [&str; 5] = ["token", "password", "secret", "apikey", "accesskey"];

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
        let shown = |(name, value): (&String, &String)| {
            format!("{name}={}", if is_secret_param(name) { "REDACTED" } else { value })
        };
        self.flag("--set", params.iter().map(shown))
    }

    pub fn targets(self, targets: &Targets) -> Self {
        self.words(target_options(targets).concat()).flag("--config", &targets.config)
    }

    /// It ends with the subject, so nothing can follow. What the project file says is left to it.
    pub fn setting(self, setting: &Setting) -> Self {
        let inherited = setting.of_project.as_deref().map(options).unwrap_or_default();
        let is_own_command =
            setting.of_project.as_ref().is_none_or(|project| project.command != setting.command);
        let mut line = self;
        for (index, words) in options(setting).into_iter().enumerate() {
            line = line.words(words.iter().filter(|_| inherited.get(index) != Some(&words)));
        }
        let config = setting.targets.config.iter();
        let line = line.flag(
            "--config",
            config.filter(|path| is_own_command || *path != Path::new(FILE_NAME)),
        );
        if is_own_command { line.words(["--"]).words(&setting.command) } else { line }
    }

    /// For people, and so without credentials.
    pub fn masked(self) -> Vec<String> {
        masked(self.0)
    }
}

fn target_options(targets: &Targets) -> [Vec<String>; 3] {
    let options = [
        empty().flag("--kubeconfig", targets.cluster.kubeconfig()),
        empty().flag("--context", targets.cluster.context()),
        empty().flag("--target", &targets.endpoints),
    ];
    options.map(|line| line.0)
}

fn empty() -> CommandLine {
    CommandLine(Vec::new())
}

/// The words of each option.
fn options(setting: &Setting) -> Vec<Vec<String>> {
    let Setting { targets, rendering, .. } = setting;
    let isolate = match setting.isolate {
        Isolate::Auto => setting
            .of_project
            .iter()
            .any(|project| project.isolate != Isolate::Auto)
            .then_some("auto"),
        Isolate::Always => Some("always"),
        Isolate::Never => Some("never"),
    };
    let options = [
        empty().switch("--local-cluster", setting.local_cluster),
        empty().switch("--controllers", setting.controllers),
        empty().flag("--apply", &setting.apply),
        empty().flag("--crds", &setting.crds),
        empty().flag("--values", &rendering.values),
        empty().flag("--namespace", &rendering.namespace),
        empty().flag("--as", setting.stand_in.iter().map(ToString::to_string)),
        empty().flag("--work", &setting.work),
        empty().switch("--job", setting.job),
        empty().flag("--start-when", setting.start_when.iter().map(ToString::to_string)),
        empty().flag("--clock", setting.clock.map(|clock| format!("{clock:?}").to_lowercase())),
        empty().flag("--replicas", setting.replicas.map(|count| count.to_string())),
        empty().flag("--isolate", isolate),
        empty().flag("--publish", setting.publish.iter().map(ToString::to_string)),
        empty().flag("--allow", setting.allow.iter().map(ToString::to_string)),
        empty().flag("--env", setting.env.iter().map(variable)),
        empty().flag("--cleanup-timeout", setting.cleanup_timeout.map(in_milliseconds)),
    ];
    target_options(targets).into_iter().chain(options.map(|line| line.0)).collect()
}

fn in_milliseconds(duration: std::time::Duration) -> String {
    format!("{}ms", duration.as_millis())
}

/// A secret one is named alone, and so is taken from the environment of whoever repeats the run.
fn variable((name, value): (&String, &Option<String>)) -> String {
    let value = value.as_ref().filter(|_| !is_secret_param(name));
    value.map_or_else(|| name.clone(), |value| format!("{name}={value}"))
}

impl RunSpec {
    /// The command that runs `profile` as this spec would, but for its seed and its files.
    pub fn command_line(&self, profile: &str, params: &BTreeMap<String, String>) -> Vec<String> {
        CommandLine::new("run")
            .words([profile])
            .params(params)
            .flag("--timeout", self.timeout.map(in_milliseconds))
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
