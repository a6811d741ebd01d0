//! The manual's generated pages, and the command lines that it shows.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use brownout_profiles::library;
use clap::{Arg, Command, CommandFactory, Parser};

use crate::args::Cli;

/// All that follows it on a page is generated.
const MARKER: &str = "<!-- scripts/generate -->\n";

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")
}

#[test]
fn generated_pages_are_current() {
    for (name, generated) in [("commands.md", commands()), ("library.md", built_ins())] {
        let page = std::fs::read_to_string(docs().join(name)).unwrap();
        let (introduction, _) = page.split_once(MARKER).unwrap();
        let fresh = format!("{introduction}{MARKER}{generated}");
        if std::env::var_os("BROWNOUT_REGENERATE").is_some() {
            std::fs::write(docs().join(name), fresh).unwrap();
        } else {
            assert!(page == fresh, "docs/{name} is out of date: run scripts/generate");
        }
    }
}

#[test]
fn every_command_line_is_accepted() {
    let mut lines = 0;
    for entry in std::fs::read_dir(docs()).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|it| it != "md") {
            continue;
        }
        let page = std::fs::read_to_string(&path).unwrap();
        let commands = page.lines().flat_map(|line| line.trim_start_matches("$ ").split(" | "));
        for line in commands.filter(|it| it.starts_with("brownout ")) {
            if let Err(error) = Cli::try_parse_from(shlex::split(line).unwrap()) {
                panic!("{}: `{line}`: {error}", path.display());
            }
            lines += 1;
        }
    }
    assert!(lines > 10, "only {lines} command lines were found");
}

fn commands() -> String {
    let (mut page, mut described) = (String::new(), BTreeSet::new());
    for command in Cli::command().get_subcommands().filter(|it| !it.is_hide_set()) {
        let _ = writeln!(page, "\n## {}", command.get_name());
        describe(command, "brownout", &mut described, &mut page);
    }
    page
}

/// A flag that an earlier command has in the same sense is only named.
fn describe(command: &Command, parent: &str, described: &mut BTreeSet<String>, page: &mut String) {
    let name = format!("{parent} {}", command.get_name());
    let operands: String =
        command.get_positionals().map(|it| format!(" {}", value_of(it))).collect();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let _ = writeln!(page, "\n`{name}{operands}`: {}.", escaped(&about));

    let (mut new, mut shared) = (String::new(), Vec::new());
    for flag in command.get_arguments().filter(|it| !it.is_hide_set()) {
        let Some(long) = flag.get_long() else { continue };
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let usage = format!("--{long} {}", value_of(flag));
        let line = format!("- `{}`: {}\n", usage.trim_end(), escaped(&help));
        if described.insert(line.clone()) {
            new += &line;
        } else {
            shared.push(format!("`--{long}`"));
        }
    }
    if !shared.is_empty() {
        let _ = writeln!(page, "As above: {}.", shared.join(", "));
    }
    if !new.is_empty() {
        let _ = write!(page, "\n{new}");
    }
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        describe(subcommand, &name, described, page);
    }
}

fn value_of(argument: &Arg) -> String {
    if !argument.get_action().takes_values() {
        return String::new();
    }
    let choices: Vec<_> =
        argument.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    match argument.get_value_names() {
        _ if !choices.is_empty() => choices.join("|"),
        Some([name, ..]) => name.to_string(),
        _ => argument.get_id().as_str().to_uppercase(),
    }
}

/// Markdown would take `<NAME>` for a tag, and a pair of stars for emphasis.
fn escaped(help: &str) -> String {
    help.replace('<', "&lt;").replace('*', "\\*")
}

fn built_ins() -> String {
    let mut page = String::from("\n## Suites\n\n");
    for suite in library::SUITES {
        let _ = writeln!(page, "- `suite:{}`: {}", suite.name, suite.description);
    }
    page += "\n## Profiles\n\n";
    for (name, text) in library::ALL {
        let description = text.lines().find_map(|line| line.strip_prefix("description: "));
        let _ = writeln!(page, "- `{name}`: {}", description.unwrap().trim_matches(['"', '\'']));
    }
    page
}
