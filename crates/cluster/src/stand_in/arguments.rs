//! Finds the operator's own arguments in a container's command, past the programs that only start it.

use std::collections::BTreeMap;
use std::path::Path;

/// Each runs the command that follows its own options, of which those listed take a value.
const WRAPPERS: [(&str, &[&str]); 10] = [
    ("tini", &["-p", "-e"]),
    ("tini-static", &["-p", "-e"]),
    ("docker-init", &["-p", "-e"]),
    ("dumb-init", &["-r", "--rewrite"]),
    ("catatonit", &[]),
    ("go-runner", &[]),
    ("kube-log-runner", &[]),
    ("nice", &["-n"]),
    ("env", &["-u", "-C"]),
    ("exec", &["-a"]),
];
const SHELLS: [&str; 4] = ["sh", "bash", "ash", "dash"];

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    pub words: Vec<String>,
    /// What the command sets on its way, as `env A=b` does.
    pub(super) variables: Vec<(String, String)>,
    /// A shell would have done more than start the program.
    pub skips_script: bool,
}

impl Arguments {
    /// `program` is what stands in. With no `command`, the image's entry point would come before `args`.
    pub(super) fn find(
        command: &[String],
        args: &[String],
        program: &Path,
        variables: &BTreeMap<String, String>,
    ) -> Self {
        let mut found = Self { words: [command, args].concat(), ..Self::default() };
        let starts_with_program = |words: &[String]| {
            words.first().is_some_and(|it| {
                it.contains('/') && Path::new(it).file_name() == program.file_name()
            })
        };
        match args {
            _ if !command.is_empty() => {}
            [dashes, rest @ ..] if dashes == "--" && starts_with_program(rest) => {
                found.words = rest.into()
            }
            _ if starts_with_program(args) => {}
            _ => return found,
        }
        while found.drop_program(variables) {}
        found
    }

    /// Returns whether it only starts another, which then comes first.
    fn drop_program(&mut self, variables: &BTreeMap<String, String>) -> bool {
        let words = std::mem::take(&mut self.words);
        let Some((first, mut rest)) = words.split_first() else { return false };
        let name = first.rsplit('/').next().unwrap_or_default();
        let is_option = |word: &str| word.starts_with('-');
        if let Some((name, value)) = first.split_once('=').filter(|(name, _)| is_name(name)) {
            self.variables.push((name.into(), value.into()));
        } else if SHELLS.contains(&name)
            && let Some(flag) = rest
                .iter()
                .position(|it| is_option(it) && !it.starts_with("--") && it.contains('c'))
        {
            let mut operands = rest[flag..].iter().skip_while(|word| is_option(word));
            let script = operands.next().map_or("", String::as_str);
            let mut variables = variables.clone();
            variables.insert("0".into(), operands.next().unwrap_or(first).clone());
            self.read_script(script, &Vec::from_iter(operands.cloned()), &variables);
            return true;
        } else if let Some((_, with_value)) = WRAPPERS.iter().find(|(wrapper, _)| *wrapper == name)
        {
            while let [option, after @ ..] = rest
                && is_option(option)
            {
                rest = after
                    .get(usize::from(with_value.contains(&option.as_str()))..)
                    .unwrap_or_default();
            }
        } else if let [dashes, after @ ..] = rest
            && dashes == "--"
            && after.first().is_some_and(|program| program.starts_with('/'))
        {
            rest = after;
        } else {
            self.words = rest.into();
            return false;
        }
        self.words = rest.into();
        true
    }

    /// The program is a script's last command.
    fn read_script(
        &mut self,
        script: &str,
        given: &[String],
        variables: &BTreeMap<String, String>,
    ) {
        let script = script.replace("\\\n", " ").replace("&&", "\n").replace("; ", "\n");
        let mut lines =
            script.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        let last = lines.next_back().unwrap_or_default().trim_end_matches(';');
        let words =
            shlex::split(last).filter(|_| !last.contains(['|', '`']) && !last.contains("$("));
        self.skips_script |= words.is_none() || lines.any(|line| !line.starts_with("set "));
        let is_redirection =
            |word: &String| word.trim_start_matches(['1', '2', '&']).starts_with(['>', '<']);
        for word in words.into_iter().flatten().take_while(|word| !is_redirection(word)) {
            match word.as_str() {
                "$@" | "${@}" => self.words.extend_from_slice(given),
                _ => self.words.extend(Some(fill(&word, variables)).filter(|it| !it.is_empty())),
            }
        }
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A shell's `$NAME`, `${NAME}` and `${NAME:-default}`.
fn fill(word: &str, variables: &BTreeMap<String, String>) -> String {
    let mut filled = String::new();
    let mut rest = word;
    while let Some((before, after)) = rest.split_once('$') {
        let bare = || {
            after.split_at(
                after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len()),
            )
        };
        let (reference, after) =
            after.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or_else(bare);
        let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
        let value =
            variables.get(name).filter(|value| !value.is_empty()).map_or(default, String::as_str);
        filled.extend([before, if name.is_empty() { "$" } else { value }]);
        rest = after;
    }
    filled + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(command: &[&str], args: &[&str]) -> Arguments {
        let owned = |words: &[&str]| Vec::from_iter(words.iter().map(|word| word.to_string()));
        let variables = BTreeMap::from([("A".into(), "1".into())]);
        Arguments::find(&owned(command), &owned(args), "bin/manager".as_ref(), &variables)
    }

    #[test]
    fn the_program_gets_the_same_arguments_however_it_is_started() {
        for (command, args) in [
            (&["/manager"][..], &["run", "-a=1"][..]),
            (&[], &["run", "-a=1"]),
            (&[], &["/bin/manager", "run", "-a=1"]),
            (&[], &["--", "/manager", "run", "-a=1"]),
            (&["tini", "--", "/manager"], &["run", "-a=1"]),
            (&["/sbin/tini", "-g", "-e", "143"], &["operator", "run", "-a=1"]),
            (&["/unknown-init", "--", "/manager", "run"], &["-a=1"]),
            (&["dumb-init", "env", "B=2", "/manager", "run"], &["-a=1"]),
            (&["/bin/sh", "-ec"], &["set -u\nexec /manager run \\\n  \"-a=${A}\" $UNSET 2>&1\n"]),
            (&["bash", "-c", "exec \"$0\" \"$@\"", "/manager"], &["run", "-a=1"]),
            (&["bash", "-c", "/manager \"$@\" -a=${B:-1}", "--"], &["run"]),
        ] {
            let found = find(command, args);
            assert_eq!(
                (found.words.join(" ").as_str(), found.skips_script),
                ("run -a=1", false),
                "{command:?}"
            );
        }
        assert_eq!(find(&["/manager", "--", "file"], &[]).words, ["--", "file"]);
        assert_eq!(find(&[], &["manager", "/etc/config"]).words, ["manager", "/etc/config"]);
        assert_eq!(find(&["env", "B=2", "/manager"], &[]).variables, [("B".into(), "2".into())]);
    }

    #[test]
    fn a_script_that_does_more_is_noticed() {
        for (script, words) in [("cp a b && exec /manager -v", "-v"), ("/manager -v | tee log", "")]
        {
            let found = find(&["sh", "-c", script], &[]);
            assert_eq!((found.words.join(" ").as_str(), found.skips_script), (words, true));
        }
    }
}
