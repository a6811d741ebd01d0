//! The command that repeats one run of this process, for its report.

use crate::sources::Found;

/// These are replaced, or would overwrite the first run's files.
const DROPPED: [&str; 5] = ["--seed", "--set", "--report", "--journal", "--profile"];
const SECRET_NAMES: [&str; 4] = ["token", "password", "secret", "apikey"];

/// `profiles` are the PROFILE arguments that `run` was given. For `serve` there are none.
pub fn command(found: &Found, profiles: &[String]) -> Vec<String> {
    let source = if found.source.name == "stdin" { "-" } else { &found.source.name };
    let head = if profiles.is_empty() {
        vec!["brownout", "serve", "--profile", source]
    } else {
        vec!["brownout", "run", source]
    };
    let params =
        found.params.iter().flat_map(|(name, value)| ["--set".into(), format!("{name}={value}")]);
    masked(
        head.into_iter()
            .map(String::from)
            .chain(params)
            .chain(kept(&DROPPED, profiles.to_vec()))
            .collect(),
    )
}

/// This process's arguments for a `run` of another profile, without the flags in `own`.
pub fn options(own: &[&str]) -> Vec<String> {
    kept(&[own, &DROPPED[1..]].concat(), Vec::new())
}

fn kept(dropped: &[&str], mut profiles: Vec<String>) -> Vec<String> {
    let mut words = std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned());
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match profiles.iter().position(|profile| *profile == word) {
            _ if word == "--" => return kept.into_iter().chain([word]).chain(words).collect(),
            _ if dropped.contains(&word.as_str()) => drop(words.next()),
            _ if word.split_once('=').is_some_and(|(flag, _)| dropped.contains(&flag)) => {}
            Some(index) => drop(profiles.remove(index)),
            None => kept.push(word),
        }
    }
    kept
}

/// Reports get passed around, and a subject may take credentials as arguments.
pub fn masked(mut words: Vec<String>) -> Vec<String> {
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
