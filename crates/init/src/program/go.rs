//! Go's main packages.

use super::{Clues, Program, shell, sum};
use crate::survey::{folder_of, is_for_tests, name_of};

const DEEPEST: usize = 4;
/// What the subcommand that runs an operator is called, likeliest first.
const SUBCOMMANDS: [&str; 7] =
    ["operator", "controller", "manager", "start", "run", "serve", "server"];

pub(super) fn find(clues: &Clues) -> Vec<Program> {
    let survey = clues.survey;
    let is_main = |path: &&str| {
        let text = survey.text(path);
        text.contains("\nfunc main()") && !text.contains("//go:build ignore")
    };
    let files = survey.ending_in(&[".go"]).filter(|path| path.matches('/').count() <= DEEPEST);
    let mains = files.filter(|path| !is_for_tests(path)).filter(is_main);
    let mut folders = Vec::from_iter(mains.map(folder_of));
    folders.dedup();
    folders.into_iter().filter_map(|folder| program(clues, folder)).collect()
}

fn program(clues: &Clues, folder: &str) -> Option<Program> {
    let survey = clues.survey;
    let module = survey.nearest(folder, "go.mod")?;
    let package = match folder.strip_prefix(module) {
        Some("") => ".".into(),
        Some(below) if module != "." => format!(".{below}"),
        _ => format!("./{folder}"),
    };
    // kubebuilder puts it in one of these.
    let is_usual = matches!(folder, "." | "cmd");
    let name = if is_usual || name_of(folder) == "cmd" { "manager" } else { name_of(folder) };
    let output = format!("bin/{name}");
    let build = match module {
        "." => shell(&["go", "build", "-o", &output, &package]),
        _ => {
            let (go, rest) = (shell(&["go", "build", "-C", module]), shell(&[&output, &package]));
            format!("{go} -o \"$PWD\"/{rest}")
        }
    };
    let files = survey.ending_in(&[".go"]).filter(|path| folder_of(path) == folder);
    let code = String::from_iter(files.map(|path| survey.text(path)));
    let mut command = clues.command(format!("./{output}"));
    if clues.invocation.words.len() <= 1 {
        command.extend(subcommand(&code));
    }
    let signs = [
        (5, is_usual),
        (6, is_built_by(&clues.image.recipe, folder)),
        (1, is_built_by(&survey.text("Makefile"), folder)),
        (3, ["controller-runtime", "leaderelection"].iter().any(|it| code.contains(it))),
    ];
    let points = clues.points(name, folder) + sum(signs);
    Some(Program {
        source: folder.into(),
        build: Some(build),
        command,
        points,
        ..Program::default()
    })
}

fn is_built_by(script: &str, folder: &str) -> bool {
    let names_it = |word: &str| {
        let path = if word.ends_with(".go") { folder_of(word) } else { word.trim_end_matches('/') };
        path == folder || path.ends_with(&format!("/{folder}"))
    };
    let mut builds = script.lines().filter(|line| line.contains(" build "));
    builds.any(|line| !line.contains("docker") && line.split_whitespace().any(names_it))
}

/// Of a cobra program whose first command does nothing by itself.
fn subcommand(code: &str) -> Option<String> {
    let uses = Vec::from_iter(code.split("Use:").skip(1).filter_map(|rest| {
        let is_runnable = rest.split("cobra.Command{").next()?.contains("Run");
        Some((rest.trim_start().strip_prefix('"')?.split(['"', ' ']).next()?, is_runnable))
    }));
    let has_subcommands = code.contains("AddCommand(");
    let name = SUBCOMMANDS.iter().find(|name| has_subcommands && uses.contains(&(name, true)))?;
    (code.matches("cobra.Command{").count() > 1).then(|| name.to_string())
}
