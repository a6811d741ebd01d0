//! Cargo's binaries.

use super::{Clues, Program, shell, sum};
use crate::survey::{Survey, folder_of, is_for_tests, join, name_of};

pub(super) fn find(clues: &Clues) -> Vec<Program> {
    let survey = clues.survey;
    let mut programs = Vec::new();
    for manifest in survey.named("Cargo.toml").filter(|path| !is_for_tests(path)) {
        let folder = folder_of(manifest);
        let is_member = folder == "." || survey.text("Cargo.toml").contains("[workspace");
        let uses_kube = survey.text(manifest).contains("kube");
        for name in binaries(survey, folder) {
            let mut build = vec!["cargo", "build", "--bin", &name];
            if folder != "." {
                build.extend(["--manifest-path", manifest]);
            }
            let output = join(if is_member { "." } else { folder }, "target/debug");
            programs.push(Program {
                source: format!("{name} of {manifest}"),
                build: Some(shell(&build)),
                command: clues.command(format!("./{output}/{name}")),
                points: clues.points(&name, folder) + sum([(3, uses_kube)]),
                ..Program::default()
            });
        }
    }
    programs
}

fn binaries(survey: &Survey, folder: &str) -> Vec<String> {
    let manifest = format!("\n{}", survey.text(&join(folder, "Cargo.toml")));
    let names_under = |header: &str| {
        let tables = manifest.split("\n[").filter(|table| table.starts_with(header));
        let name = |line: &str| {
            let (_, value) = line.split_once('=').filter(|(key, _)| key.trim() == "name")?;
            value.split(['"', '\'']).nth(1).map(String::from)
        };
        Vec::from_iter(tables.filter_map(|table| table.lines().find_map(name)))
    };
    let mut names = names_under("[bin]]");
    if survey.has(&join(folder, "src/main.rs")) && !manifest.contains("src/main.rs") {
        names.extend(names_under("package]"));
    }
    // The survey leaves out every folder of this name.
    let others = survey.path(&join(folder, "src/bin")).read_dir().into_iter().flatten().flatten();
    let others = others.filter_map(|entry| Some(entry.path().to_str()?.to_owned()));
    let others = others.filter(|path| !manifest.contains(&format!("src/bin/{}", name_of(path))));
    names.extend(others.map(|path| name_of(&path).trim_end_matches(".rs").to_owned()));
    names.sort();
    names.dedup();
    names
}
