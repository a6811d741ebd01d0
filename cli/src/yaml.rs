//! Writes YAML. In a stream it rewrites some documents, and leaves the others byte for byte.

use std::fmt::{self, Write};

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
        let (mut pieces, mut has_ended) = (Vec::<Piece>::new(), false);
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
        piece.text = text + &document(object);
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| f.write_str(&piece.text))
    }
}

pub fn document(value: &Value) -> String {
    let mut text = String::new();
    block(&mut text, value, 0);
    text
}

/// The first line is already indented.
fn block(text: &mut String, value: &Value, depth: usize) {
    let entries: Vec<(Option<&String>, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (Some(key), value)).collect(),
        Value::Array(items) => items.iter().map(|item| (None, item)).collect(),
        _ => Vec::new(),
    };
    if entries.is_empty() {
        let _ = writeln!(text, "{}", value.as_str().map_or_else(|| value.to_string(), string));
    }
    for (index, (key, value)) in entries.into_iter().enumerate() {
        text.push_str(&"  ".repeat(if index == 0 { 0 } else { depth }));
        let is_nested = value.as_object().is_some_and(|fields| !fields.is_empty())
            || value.as_array().is_some_and(|items| !items.is_empty());
        let _ = match key {
            None => write!(text, "- "),
            Some(key) if is_nested => write!(text, "{}:\n{}", string(key), "  ".repeat(depth + 1)),
            Some(key) => write!(text, "{}: ", string(key)),
        };
        block(text, value, depth + 1);
    }
}

/// Quoted, unless no version of YAML could take it for anything else.
fn string(text: &str) -> String {
    const WORDS: [&str; 12] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "infinity", "nan"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
        && !WORDS.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_plain {
        return text.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        _ if c.is_control()
            || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') =>
        {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
