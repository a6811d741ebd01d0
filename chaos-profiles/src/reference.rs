//! The generated tables of the manual's page on faults.

use std::fmt::Write;

use serde_json::Value;

use crate::Key;
use crate::Protocol::Tcp;
use crate::faults::TABLE;
use crate::schema::variants;
use crate::table::{ALL, Reach, quoted};

/// It stands before and after the tables.
const MARKER: &str = "<!-- scripts/generate -->\n";

#[test]
fn generated_tables_of_faults_are_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/faults.md");
    let page = std::fs::read_to_string(path).unwrap();
    let [before, _, after] = page.split(MARKER).collect::<Vec<_>>().try_into().unwrap();
    let fresh = format!("{before}{MARKER}\n{}\n{MARKER}{after}", reference_tables());
    if std::env::var_os("BROWNOUT_REGENERATE").is_some() {
        std::fs::write(path, fresh).unwrap();
    } else {
        assert!(page == fresh, "docs/faults.md is out of date: run scripts/generate");
    }
}

/// The Markdown tables of faults and matchers.
fn reference_tables() -> String {
    let schema = crate::json_schema();
    let mut text = String::from(
        "| Fault | Options | Protocols | Matches | The client sees |\n|---|---|---|---|---|\n",
    );
    for (row, effect) in TABLE {
        let protocols = if row.protocols == ALL {
            "all".into()
        } else {
            quoted(row.protocols.iter().map(|p| p.name()))
        };
        let reach = match row.reach {
            Reach::Endpoint => "endpoints",
            Reach::Connection => "connections",
            Reach::Request => "requests",
        };
        let options = quoted(fault_options(&schema, row.name));
        let _ = writeln!(text, "| `{}` | {options} | {protocols} | {reach} | {effect} |", row.name);
    }
    text += "\n| What is matched | Keys |\n|---|---|\n";
    let by_reach = [
        ("endpoints".to_owned(), &[Key::Upstream][..]),
        ("endpoints, under capture".to_owned(), Reach::Endpoint.keys(Tcp)),
        ("connections".to_owned(), Tcp.keys()),
    ];
    let by_protocol =
        ALL[1..].iter().map(|protocol| (format!("`{protocol}` requests"), protocol.keys()));
    for (what, keys) in by_reach.into_iter().chain(by_protocol) {
        let _ = writeln!(text, "| {what} | {} |", quoted(keys.iter().map(|key| key.name())));
    }
    text
}

/// The option names of a fault, or its choices where it takes one word.
fn fault_options<'a>(schema: &'a Value, fault: &str) -> Vec<&'a str> {
    let Some((_, options)) = variants(schema, "Fault").find(|(word, _)| *word == fault) else {
        return Vec::new();
    };
    let names = options["properties"]
        .as_object()
        .into_iter()
        .flat_map(|map| map.keys().map(String::as_str));
    names
        .chain(options["enum"].as_array().into_iter().flatten().filter_map(Value::as_str))
        .collect()
}
