//! The generated part of the reference page on faults.

use std::fmt::Write;

use crate::Key;
use crate::Protocol::Tcp;
use crate::faults::TABLE;
use crate::table::{ALL, Reach, quoted};

/// The Markdown tables of faults and matchers that the reference page holds.
pub fn reference_tables() -> String {
    let schema = crate::json_schema();
    let mut text = String::from(
        "| Fault | Options | Protocols | Matches | The client sees |\n|---|---|---|---|---|\n",
    );
    for row in TABLE {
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
        let options = quoted(crate::schema::fault_options(&schema, row.name));
        let _ = writeln!(
            text,
            "| `{}` | {options} | {protocols} | {reach} | {} |",
            row.name, row.effect
        );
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
