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
        text += &to_yaml(object);
        // The next document may have no `---` of its own.
        if piece.text.lines().last().is_some_and(|line| is_marker(line, "...")) {
            text += "...\n";
        }
        piece.text = text;
    }
}

fn is_marker(line: &str, marker: &str) -> bool {
    line.strip_prefix(marker)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\n']))
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| f.write_str(&piece.text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rewritten_document_keeps_the_end_that_parts_it_from_the_next() {
        let mut stream = Stream::new("a: 1\n...\nb: 2\n");
        stream.replace(1, &json!({"a": 3}));
        assert_eq!(stream.to_string(), "a: 3\n...\nb: 2\n");
    }
}
