//! Keeps credentials out of the journal. A program's output also loses its colour codes, and is bounded.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use brownout_journal::{Event, Record};
use brownout_profiles::Profile;
use regex::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const MASK: &str = "[redacted]";
/// It means nothing in a glob, so a matcher and a request that agreed still do.
const PARAM_MASK: &str = "REDACTED";
const MAX_LINE_BYTES: usize = 16 << 10;
/// Shorter strings are too likely to be ordinary words.
const SHORTEST_SECRET: usize = 6;

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and tests run them")]
static PATTERNS: LazyLock<(Regex, Regex)> = LazyLock::new(|| {
    let colours = r"\x1b\[[0-9;]*m";
    // Tokens that Brownout was never told of still have a shape.
    let tokens = concat!(
        r"(?<scheme>(?i:authorization(\W|string|values?){1,24}(bearer|basic)) )[A-Za-z0-9._~+/=-]+",
        r"|(?<user>://[^/:@\s]+:)[^/@\s]+(?<host>@)",
        r"|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
    );
    (Regex::new(colours).unwrap(), Regex::new(tokens).unwrap())
});

/// Whether a param's name, such as `dbPassword` or `api_key`, says that it holds a credential.
pub fn is_secret_param(name: &str) -> bool {
    const ENDINGS: [&str; 19] = [
        "accesskey",
        "apikey",
        "auth",
        "authorization",
        "bearer",
        "cookie",
        "credential",
        "dsn",
        "jwt",
        "licensekey",
        "pass",
        "passphrase",
        "passwd",
        "password",
        "privatekey",
        "pwd",
        "secret",
        "secretkey",
        "token",
    ];
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    let name = name.trim_end_matches(char::is_numeric).trim_end_matches("value");
    ENDINGS.iter().any(|end| name.ends_with(end) || name.ends_with(&format!("{end}s")))
}

/// Where no credential is known, only what looks like one is masked.
pub fn redact_by_shape(line: &str) -> String {
    Redactor::default().clean(line)
}

#[derive(Default)]
pub(crate) struct Redactor {
    /// The credentials of each target.
    by_target: BTreeMap<String, Vec<String>>,
    /// The latest values of params that hold credentials.
    params: Vec<String>,
}

impl Redactor {
    /// Output comes line by line, so each line of a key counts as a secret.
    pub fn learn(&mut self, target: &str, secrets: &[String]) {
        let lines = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim);
        let known = self.by_target.entry(target.to_owned()).or_default();
        known.extend(
            lines
                .filter(|line| line.len() >= SHORTEST_SECRET && !line.starts_with("-----"))
                .map(str::to_owned),
        );
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    /// A param holds a credential if its name says so, if it looks like one, or if it is matched against one.
    pub fn learn_params(&mut self, profile: &Profile) {
        const KEPT: usize = 256;
        let mut matched = String::new();
        visit(&mut serde_json::json!(profile), &mut |key, value| {
            if matches!(key, "header" | "query") {
                let fields = value.as_object().into_iter().flatten();
                matched.extend(
                    fields
                        .filter(|(name, _)| is_secret_param(name))
                        .map(|(_, wanted)| wanted.to_string()),
                );
            }
        });
        for (name, values) in &profile.params {
            for value in values.iter().filter(|value| value.len() >= SHORTEST_SECRET) {
                let is_secret =
                    is_secret_param(name) || PATTERNS.1.is_match(value) || matched.contains(value);
                if is_secret && !self.params.contains(value) {
                    self.params.push(value.clone());
                }
            }
        }
        self.params.drain(..self.params.len().saturating_sub(KEPT));
    }

    /// The rules in force keep the real values.
    pub fn mask_params(&self, records: &mut [Record]) {
        for record in records {
            match &mut record.event {
                Event::Armed { setup, .. } => {
                    let profile = &mut Arc::make_mut(setup).profile;
                    self.mask(profile);
                    let params =
                        profile.params.iter_mut().filter(|(name, _)| is_secret_param(name));
                    for (_, values) in params {
                        if let Ok(masked) = vec![PARAM_MASK.to_owned()].try_into() {
                            *values = masked;
                        }
                    }
                }
                Event::Request { call, .. } if !self.params.is_empty() => {
                    self.mask(Arc::make_mut(call))
                }
                _ => {}
            }
        }
    }

    fn mask<T: Serialize + DeserializeOwned>(&self, holder: &mut T) {
        let mut json = serde_json::json!(holder);
        let mut has_changed = false;
        visit(&mut json, &mut |_, value| {
            for secret in &self.params {
                if let Some(text) = value.as_str().filter(|text| text.contains(secret)) {
                    *value = text.replace(secret, PARAM_MASK).into();
                    has_changed = true;
                }
            }
        });
        if has_changed && let Ok(masked) = serde_json::from_value(json) {
            *holder = masked;
        }
    }

    pub fn forget(&mut self, target: &str) {
        self.by_target.remove(target);
    }

    pub fn clean(&self, line: &str) -> String {
        let (colours, tokens) = &*PATTERNS;
        let mut line = colours.replace_all(line.trim_end_matches(['\n', '\r']), "").into_owned();
        for secret in self.by_target.values().flatten().chain(&self.params) {
            if line.contains(secret) {
                line = line.replace(secret, MASK);
            }
        }
        let mut line =
            tokens.replace_all(&line, format!("${{scheme}}${{user}}{MASK}${{host}}")).into_owned();
        line.truncate(line.floor_char_boundary(MAX_LINE_BYTES));
        line
    }
}

/// Shows `look` every value below `value`, with its key if it has one.
fn visit(value: &mut Value, look: &mut impl FnMut(&str, &mut Value)) {
    let children: Vec<_> = match value {
        Value::Object(fields) => {
            fields.iter_mut().map(|(key, child)| (key.as_str(), child)).collect()
        }
        Value::Array(items) => items.iter_mut().map(|item| ("", item)).collect(),
        _ => return,
    };
    for (key, child) in children {
        look(key, child);
        visit(child, look);
    }
}

#[cfg(test)]
mod tests {
    use brownout_profiles::LoadedProfile;

    use super::*;

    #[test]
    fn known_secrets_and_token_shapes_are_masked() {
        let mut redactor = Redactor::default();
        redactor.learn(
            "a",
            &["hunter22".into(), "-----BEGIN KEY-----\nMIIEvQIBADAN\n-----END KEY-----".into()],
        );
        assert_eq!(
            redactor.clean("\x1b[31mtoken=hunter22\x1b[0m MIIEvQIBADAN\n"),
            "token=[redacted] [redacted]"
        );
        assert_eq!(
            redactor.clean("\"Authorization\": \"Bearer abc.def\""),
            "\"Authorization\": \"Bearer [redacted]\""
        );
        assert_eq!(
            redactor.clean("got eyJhbGciOiJSUzI1.eyJzdWIiOiJ4In0.c2ln here"),
            "got [redacted] here"
        );
        for (said, kept) in [
            (
                r#"http.Header{"Authorization":[]string{"Bearer abc"}}"#,
                r#"http.Header{"Authorization":[]string{"Bearer [redacted]"}}"#,
            ),
            ("map[Authorization:[Basic abc=]]", "map[Authorization:[Basic [redacted]]]"),
            (
                r#"{\"authorization\":[\"bearer abc\"]}"#,
                r#"{\"authorization\":[\"bearer [redacted]\"]}"#,
            ),
            ("dial postgres://app:abc@db:5432/x", "dial postgres://app:[redacted]@db:5432/x"),
        ] {
            assert_eq!(redactor.clean(said), kept);
        }
        assert_eq!(redactor.clean("Bearer of bad news"), "Bearer of bad news");
        assert_eq!(redactor.clean(&"é".repeat(MAX_LINE_BYTES)).len(), MAX_LINE_BYTES);
    }

    #[test]
    fn a_secret_is_masked_whole_and_only_while_its_target_lasts() {
        let mut redactor = Redactor::default();
        redactor.learn("a", &["hunter2".into(), "hunter2-longer".into(), "short".into()]);
        assert_eq!(redactor.clean("hunter2-longer short"), "[redacted] short");
        redactor.forget("a");
        assert_eq!(redactor.clean("hunter2"), "hunter2");
    }

    #[test]
    fn a_name_tells_of_a_credential_by_its_end() {
        for name in ["dbPassword", "api_key", "API-KEY", "tokens", "token2", "secretValue"] {
            assert!(is_secret_param(name), "{name}");
        }
        for name in ["key", "tokenFile", "secretName", "author", "within"] {
            assert!(!is_secret_param(name), "{name}");
        }
    }

    #[test]
    fn a_param_is_secret_by_its_name_its_shape_or_what_it_is_matched_against() {
        let text = "
params: {password: by-name, url: 'https://app:by-shape@db', who: by-use, team: no-secret}
steps: [{run: 'echo $password $url'}]
faults:
  - name: fault
    target: t
    inject: reset
    match: {header: {x-license-key: $who, x-team: $team}}";
        let loaded = LoadedProfile::read("profile", text.as_bytes(), &BTreeMap::new()).unwrap();
        let mut redactor = Redactor::default();
        redactor.learn_params(loaded.profile());
        assert_eq!(
            redactor.clean("by-name https://app:by-shape@db by-use no-secret"),
            "[redacted] [redacted] [redacted] no-secret"
        );

        let mut journalled = loaded.profile().clone();
        redactor.mask(&mut journalled);
        let json = serde_json::json!(journalled).to_string();
        assert!(!json.contains("by-") && json.contains("no-secret"), "{json}");
    }
}
