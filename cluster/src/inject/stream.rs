//! A YAML stream in which some documents are rewritten, and the others stay byte for byte.

use std::fmt::{self, Write};

use brownout_profiles::document::to_yaml;
use serde_json::Value;

pub struct Stream(Vec<Piece>);

/// A document, with its `---` and its comments.
struct Piece {
    first_line: usize,
    text: String,
}

impl Stream {
    pub fn new(text: &str) -> Self {
        let is_marker = |line: &str, marker| {
            line.strip_prefix(marker)
                .is_some_and(|rest: &str| rest.chars().next().is_none_or(char::is_whitespace))
        };
        let mut pieces = Vec::<Piece>::new();
        let mut has_ended = false;
        for (index, line) in text.split_inclusive('\n').enumerate() {
            match pieces.last_mut() {
                Some(piece) if !has_ended && !is_marker(line, "---") => piece.text += line,
                _ => pieces.push(Piece { first_line: index + 1, text: line.into() }),
            }
            has_ended = is_marker(line, "...");
        }
        Self(pieces)
    }

    /// The comments above the document stay, since Helm names its templates there.
    pub fn replace(&mut self, line: usize, object: &Value) {
        let index = self.0.partition_point(|piece| piece.first_line <= line).saturating_sub(1);
        let Some(piece) = self.0.get_mut(index) else { return };
        let mut text =
            String::from(if index > 0 || piece.text.starts_with("---") { "---\n" } else { "" });
        let above =
            piece.text.lines().take(line - piece.first_line).filter(|line| line.starts_with('#'));
        above.for_each(|comment| _ = writeln!(text, "{comment}"));
        piece.text = text + &to_yaml(object);
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| f.write_str(&piece.text))
    }
}
