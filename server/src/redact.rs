//! Makes a program's output fit to record: no credentials, no colour codes, bounded length.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

const MASK: &str = "[redacted]";
const MAX_LINE_BYTES: usize = 16 << 10;
/// Shorter strings are too likely to be ordinary words.
const SHORTEST_SECRET: usize = 6;

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and tests run them")]
static PATTERNS: LazyLock<(Regex, Regex)> = LazyLock::new(|| {
    let colours = r"\x1b\[[0-9;]*m";
    // Tokens that Brownout was never told of still have a shape.
    let tokens = r"(?<scheme>[Aa]uthorization\W{1,6}(Bearer|Basic) )[A-Za-z0-9._~+/=-]+|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*";
    (Regex::new(colours).unwrap(), Regex::new(tokens).unwrap())
});

/// The credentials of each target.
#[derive(Default)]
pub(crate) struct Redactor(BTreeMap<String, Vec<String>>);

impl Redactor {
    /// Output comes line by line, so each line of a key counts as a secret.
    pub fn learn(&mut self, target: &str, secrets: &[String]) {
        let lines = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim);
        let known = self.0.entry(target.to_owned()).or_default();
        known.extend(
            lines
                .filter(|line| line.len() >= SHORTEST_SECRET && !line.starts_with("-----"))
                .map(str::to_owned),
        );
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub fn forget(&mut self, target: &str) {
        self.0.remove(target);
    }

    pub fn clean(&self, line: &str) -> String {
        let (colours, tokens) = &*PATTERNS;
        let mut line = colours.replace_all(line.trim_end_matches(['\n', '\r']), "").into_owned();
        for secret in self.0.values().flatten() {
            if line.contains(secret) {
                line = line.replace(secret, MASK);
            }
        }
        let mut line = tokens.replace_all(&line, format!("${{scheme}}{MASK}")).into_owned();
        line.truncate(line.floor_char_boundary(MAX_LINE_BYTES));
        line
    }
}

#[cfg(test)]
mod tests {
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
        assert_eq!(redactor.clean("Bearer of bad news"), "Bearer of bad news");
        assert_eq!(redactor.clean(&"é".repeat(MAX_LINE_BYTES)).len(), MAX_LINE_BYTES);
    }
}
