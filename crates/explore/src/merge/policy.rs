//! Which findings fail an exploration.

use std::collections::BTreeSet;
use std::path::Path;

use brownout_base::Error;
use brownout_host::files;
use brownout_profiles::document::read_text;
use brownout_report::exploration::{Excuse, Severity};

use crate::digest::ID_DIGITS;

const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Policy {
    fail_on: Option<Severity>,
    known: BTreeSet<String>,
}

impl Policy {
    /// `known` is a file with an id at the start of each line.
    pub fn new(fail_on: Option<Severity>, known: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = known else { return Ok(Self { fail_on, ..Self::default() }) };
        let name = path.display().to_string();
        let known = ids(&read_text(&name, files::open(path)?, MAX_BYTES)?).map_err(|line| {
            Error::invalid(
                format!("{name}:{line}: the line does not start with a finding's id"),
                "write one id to a line, such as 3fa2c1d0; a comment starts with #",
            )
        })?;
        Ok(Self { fail_on, known })
    }

    #[cfg(test)]
    pub(crate) fn knowing(id: String) -> Self {
        Self { fail_on: None, known: [id].into() }
    }

    /// `ids` are all that one finding goes by.
    pub(super) fn excuse(&self, ids: &BTreeSet<String>, severity: Severity) -> Option<Excuse> {
        if !self.known.is_disjoint(ids) {
            return Some(Excuse::Known);
        }
        (Some(severity) < self.fail_on).then_some(Excuse::BelowFailOn)
    }

    pub(super) fn known(&self) -> impl Iterator<Item = &String> {
        self.known.iter()
    }
}

/// Fails with the number of a wrong line.
fn ids(text: &str) -> Result<BTreeSet<String>, usize> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let first_words = (1..).zip(text.split(['\n', '\r'])).filter_map(|(number, line)| {
        Some((number, line.split('#').next()?.split_whitespace().next()?))
    });
    let is_id =
        |word: &str| word.len() == ID_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    first_words
        .map(|(number, word)| is_id(word).then(|| word.to_ascii_lowercase()).ok_or(number))
        .collect()
}

#[test]
fn known_ids_are_read_in_any_case_and_with_any_line_ending() {
    let both = Ok(["0badc0de", "3fa2c1d0"].map(String::from).into());
    assert_eq!(ids("\u{feff}# accepted\r\n3FA2C1D0 no timeout\r\n\r\n  0badc0de# a race\r"), both);
    assert_eq!(ids("3fa2c1d0\ncrash\n"), Err(2));
}
