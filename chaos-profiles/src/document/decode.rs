//! Turns a file's bytes into text, whichever way an editor saved them.

use std::io::Read;

use super::DocumentError;

/// Reads UTF-8 or UTF-16 with any line ending, and refuses more than `max_bytes`.
pub fn read_text(name: &str, input: impl Read, max_bytes: usize) -> Result<String, DocumentError> {
    let mut bytes = Vec::new();
    input
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| DocumentError::unreadable(name, &error))?;
    if bytes.len() > max_bytes {
        let cause = format!("the file is larger than the limit of {} MiB", max_bytes >> 20);
        return Err(DocumentError::whole_file(
            name,
            cause,
            "check that this is the right file, or split it",
        ));
    }
    let decoded = match bytes.as_slice() {
        [0xFF, 0xFE, ..] | [1..=255, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=255, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let readable = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = 1 + readable.iter().filter(|byte| **byte == b'\n').count();
            format!("line {line} is not valid UTF-8")
        }),
    };
    // The YAML scanner takes NUL for the end of its input, and would drop the rest in silence.
    let text = decoded
        .and_then(|text| {
            if text.contains('\0') {
                Err("the file is not text: it holds NUL bytes".into())
            } else {
                Ok(text)
            }
        })
        .map_err(|cause| DocumentError::whole_file(name, cause, "save the file as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    text.ok().filter(|_| rest.is_empty()).ok_or_else(|| "the file is not valid UTF-16".into())
}
