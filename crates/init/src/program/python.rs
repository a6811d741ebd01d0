//! Python: what the container runs, kopf's handlers, and packages that run as modules.

use super::{Clues, Program, shell, sum};
use crate::survey::{Survey, folder_of, is_for_tests, join, name_of};

/// The subject's libraries go here, and not into the user's own Python.
const VENV: &str = ".brownout-venv";

pub(super) fn find(clues: &Clues) -> Vec<Program> {
    let survey = clues.survey;
    let scripts = Vec::from_iter(survey.ending_in(&[".py"]).filter(|path| !is_for_tests(path)));
    let handlers = |path: &str| survey.text(path).matches("@kopf.").count();
    let mut programs = Vec::from_iter(of_container(clues, &scripts));
    for &script in &scripts {
        let stem = name_of(script).trim_end_matches(".py");
        let text = survey.text(script);
        let runs_itself = text.contains("__main__")
            && ["kopf.run(", "kopf.operator(", ".stream("].iter().any(|it| text.contains(it));
        let words = match (runs_itself, handlers(script)) {
            (true, _) => vec!["python3", script],
            (false, 0) => continue,
            (false, _) => vec!["kopf", "run", "--all-namespaces", script],
        };
        let signs = [
            (6, matches!(stem, "main" | "handlers" | "app")),
            (1, handlers(script) > 2),
            (-(script.matches('/').count() as i32), true),
        ];
        let words = words.into_iter().map(String::from).collect();
        programs.push(program(survey, script, words, clues.points(stem, script) + sum(signs)));
    }
    programs
}

/// Its own command line, with the image's paths changed to the repository's.
fn of_container(clues: &Clues, scripts: &[&str]) -> Option<Program> {
    let (survey, words) = (clues.survey, &clues.invocation.words);
    let is_python = |word: &String| name_of(word) == "kopf" || name_of(word).starts_with("python");
    let package_of = |word: &str| {
        let module = word.replace('.', "/");
        let endings = ["/__main__", "/__init__", ""].map(|file| format!("/{module}{file}.py"));
        scripts.iter().find(|path| endings.iter().any(|it| format!("/{path}").ends_with(it)))
    };
    let mut words = match words.iter().position(is_python) {
        Some(start) => words[start..].to_vec(),
        None if words.first()?.ends_with(".py") => [&["python3".into()], &words[..]].concat(),
        // Some other host of Python is told the package.
        None => {
            let is_package = |word: &String| survey.has(&format!("{word}/__main__.py"));
            let start = words.iter().position(is_package)?;
            [&["python3".into(), "-m".into()], &words[start..]].concat()
        }
    };
    words[0] = if name_of(&words[0]) == "kopf" { "kopf" } else { "python3" }.into();
    let mut source = None;
    for word in words.iter_mut().filter(|word| word.ends_with(".py")) {
        let shared = |path: &str| {
            path.rsplit('/').zip(word.rsplit('/')).take_while(|(one, other)| one == other).count()
        };
        let likeness = |path: &&&str| (shared(path), survey.text(path).contains("kopf"));
        let script = scripts.iter().rev().filter(|path| shared(path) > 0).max_by_key(likeness)?;
        *word = script.to_string();
        source.get_or_insert(*script);
    }
    let mut modules = words.windows(2).filter(|pair| matches!(&*pair[0], "-m" | "--module"));
    let module = modules.find_map(|pair| Some((pair[1].clone(), *package_of(&pair[1])?)));
    let mut program = program(survey, source.or(module.as_ref().map(|it| it.1))?, words, 30);
    if let Some((module, path)) = module {
        let above = path.rfind(&module.replace('.', "/")).map_or("", |start| &path[..start]);
        program.variables.push(("PYTHONPATH".into(), format!("./{above}")));
    }
    Some(program)
}

fn program(survey: &Survey, script: &str, mut command: Vec<String>, points: i32) -> Program {
    let nearest = |name| survey.nearest(folder_of(script), name);
    let is_package = |folder: &&str| {
        let text = survey.text(&join(folder, "pyproject.toml"));
        text.contains("[project]") || text.contains("[tool.poetry]")
    };
    let requirements = nearest("requirements.txt").map(|it| join(it, "requirements.txt"));
    let package = nearest("setup.py").or(nearest("pyproject.toml").filter(is_package));
    let package =
        package.map(|folder| if folder == "." { ".".into() } else { format!("./{folder}") });
    let listings =
        package.iter().flat_map(|it| ["setup.py", "pyproject.toml"].map(|name| join(it, name)));
    let listing = listings.into_iter().find(|path| survey.has(path));
    let mut wanted = Vec::new();
    wanted.extend(requirements.iter().flat_map(|path| ["-r", path]));
    wanted.extend(package.iter().flat_map(|folder| ["-e", folder]));
    let mut build = None;
    if !wanted.is_empty() {
        // The base image may have brought it.
        wanted.extend((command[0] == "kopf").then_some("kopf"));
        let install = format!("{VENV}/bin/pip install --quiet {}", shell(&wanted));
        // pip is slow, and dials out, even when it has nothing to do.
        let list = shell(&[requirements.as_ref().or(listing.as_ref()).map_or("", |it| it)]);
        build = Some(format!(
            "[ {VENV}/done -nt {list} ] || (python3 -m venv {VENV} && {install} && touch {VENV}/done)"
        ));
        command[0] = format!("{VENV}/bin/{}", command[0]);
    }
    Program { source: script.into(), build, command, points, ..Program::default() }
}
