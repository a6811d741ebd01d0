//! Turns a file's bytes into text.

use std::io::Read;

use super::DocumentError;

/// Reads UTF-8, or UTF-16 with a byte order mark, with any line ending. It refuses more than `max_bytes`.
pub fn read_text(name: &str, input: impl Read, max_bytes: usize) -> Result<String, DocumentError> {
    let refuse = |cause: &str, hint: &str| Err(DocumentError::whole_file(name, cause, hint));
    let mut bytes = Vec::new();
    input
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| DocumentError::unreadable(name, &error))?;
    if bytes.len() > max_bytes {
        let cause = format!("the file is larger than the limit of {} MiB", max_bytes >> 20);
        return refuse(&cause, "check that this is the right file, or split it");
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // The YAML scanner takes NUL for the end of its input, and would drop the rest in silence.
    if text.contains('\0') {
        let hint = "save the file as UTF-8; UTF-16 needs a byte order mark";
        return refuse("the file is not text: it holds NUL bytes", hint);
    }
    if is_malformed {
        let readable = text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER);
        let line = 1 + readable.filter(|c| *c == '\n').count();
        let cause = format!("line {line} is not valid {}", encoding.name());
        return refuse(&cause, "save the file as UTF-8");
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[test]
fn a_file_that_cannot_be_decoded_is_told_why() {
    let cases: [(&[u8], &str); 3] = [
        (b"a: 1\nb: caf\xe9\n", "f: line 2 is not valid UTF-8"),
        (b"\xff\xfea\0\n\0\0\xd8", "f: line 2 is not valid UTF-16LE"),
        (b"a\0:\0 \0\xe9\0", "UTF-16 needs a byte order mark"),
    ];
    for (bytes, said) in cases {
        let error = read_text("f", bytes, 1 << 20).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}
