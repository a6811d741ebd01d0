//! Users' text, made safe for where it goes.

/// Quoted where a POSIX shell needs it.
pub fn shell_words(words: &[String]) -> String {
    let is_safe = |word: &str| {
        !word.is_empty()
            && word
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_./:=,@+%".contains(&byte))
    };
    words
        .iter()
        .map(|word| {
            if is_safe(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
        })
        .collect::<Vec<_>>()
        .join(" ")
}

/// Keeps text from moving the cursor, changing colours or reordering what a terminal shows.
pub fn printable(text: &str) -> String {
    let harmful = |c: char| {
        (c.is_control() && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars()
        .flat_map(|c| if harmful(c) { c.escape_default().collect() } else { vec![c] })
        .collect()
}

/// "1 watch", "2 watches".
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
