//! Guesses how the operator is built and started.

use serde_json::json;

use super::Line;
use super::survey::{Survey, folder_of, is_for_tests, text_of, unlikeness};

/// `workload` is the name of the workload that runs it, if that is known.
pub(super) fn find(survey: &Survey, workload: Option<&str>) -> Option<Vec<Line>> {
    go(survey, workload)
        .or_else(|| kopf(survey))
        .or_else(|| maven(survey))
        .or_else(|| others(survey))
}

fn go(survey: &Survey, workload: Option<&str>) -> Option<Vec<Line>> {
    survey.has("go.mod").then_some(())?;
    let is_placed = |path: &&str| !path.contains('/') || path.starts_with("cmd/");
    let is_main = |path: &&str| text_of(path).lines().any(|line| line.starts_with("func main()"));
    let mains = survey
        .ending_in(&[".go"])
        .filter(is_placed)
        .filter(|path| !is_for_tests(path))
        .filter(is_main);
    let mut folders: Vec<_> = mains.map(folder_of).collect();
    folders.dedup();
    let name_of = |folder: &str| folder.rsplit('/').next().unwrap_or_default().to_owned();
    // kubebuilder puts it in one of the first two.
    folders.sort_by_key(|folder| {
        let name = name_of(folder);
        (
            !matches!(*folder, "cmd" | "."),
            !workload.is_some_and(|workload| workload.ends_with(&name)),
            unlikeness(&name),
        )
    });
    let (folder, rest) = folders.split_first()?;
    let is_usual = matches!(*folder, "cmd" | ".");
    let program = format!("bin/{}", if is_usual { "manager".into() } else { name_of(folder) });
    let quoted = |word: &str| shlex::try_quote(word).map(String::from).ok();
    let build = match *folder {
        "." => format!("go build -o {program} ."),
        _ if survey.has(&format!("{folder}/go.mod")) => {
            format!("go build -C {} -o \"$PWD\"/{} .", quoted(folder)?, quoted(&program)?)
        }
        _ => format!("go build -o {} {}", quoted(&program)?, quoted(&format!("./{folder}"))?),
    };
    let rivals = if is_usual { &[] } else { rest };
    let build = Line::among("build", build, rivals, |it| format!("The other commands are {it}."));
    Some(vec![build, Line::sure("command", quoted(&format!("./{program}"))?)])
}

fn kopf(survey: &Survey) -> Option<Vec<Line>> {
    let scripts = survey
        .ending_in(&[".py"])
        .filter(|path| !is_for_tests(path) && text_of(path).contains("@kopf."));
    let scripts: Vec<_> = scripts.collect();
    let (script, rest) = scripts.split_first()?;
    let command = json!(["kopf", "run", "--all-namespaces", script]);
    Some(vec![Line::among("command", command, rest, |it| {
        format!("There are handlers in {it} too.")
    })])
}

fn maven(survey: &Survey) -> Option<Vec<Line>> {
    survey.has("pom.xml").then_some(())?;
    let maven = if survey.has("mvnw") { "./mvnw" } else { "mvn" };
    let command = match text_of("pom.xml").contains("quarkus") {
        true => Line::sure("command", "java -jar target/quarkus-app/quarkus-run.jar"),
        false => Line::guessed(
            "command",
            json!(["sh", "-c", r#"exec java -jar "$(ls -S target/*.jar | head -n 1)""#]),
            "A guess: the largest jar is taken for the one that runs.",
        ),
    };
    Some(vec![Line::sure("build", format!("{maven} --quiet -DskipTests package")), command])
}

fn others(survey: &Survey) -> Option<Vec<Line>> {
    if survey.has("watches.yaml") {
        let base = if text_of("watches.yaml").contains("chart:") {
            "helm-operator"
        } else {
            "ansible-operator"
        };
        return Some(vec![Line::guessed(
            "command",
            json!([base, "run"]),
            format!("A guess: operator-sdk's `{base}` must be on PATH."),
        )]);
    }
    let command = Line::guessed(
        "command",
        "cargo run --quiet",
        "A guess. Name the built program instead, and it gets its container's arguments.",
    );
    survey.has("Cargo.toml").then(|| vec![Line::sure("build", "cargo build"), command])
}
