//! The modules of Maven and Gradle that can be run.

use super::{Clues, Program, shell, sum};
use crate::survey::{Survey, folder_of, is_for_tests, join, name_of};

const SOURCES: &str = "src/main/java/";
const GRADLE: [&str; 2] = ["build.gradle", "build.gradle.kts"];

pub(super) fn find(clues: &Clues) -> Vec<Program> {
    let survey = clues.survey;
    let is_build = |path: &&str| name_of(path) == "pom.xml" || GRADLE.contains(&name_of(path));
    let builds = survey.files().filter(is_build).filter(|path| !is_for_tests(path));
    let mut programs = Vec::new();
    for path in builds {
        let (module, text) = (folder_of(path), survey.text(path));
        let sources = join(module, SOURCES);
        let files = survey.ending_in(&[".java"]).filter(|path| path.starts_with(&sources));
        let files = Vec::from_iter(files.map(|path| (path, survey.text(path))));
        let reconciles = files.iter().any(|(_, code)| code.contains("Reconciler<"));
        let points = clues.points(name_of(module), module) + sum([(6, reconciles)]);
        let is_maven = name_of(path) == "pom.xml";
        let is_parent = text.contains("<packaging>pom<");
        let has_plugin = !is_maven || files.is_empty() || text.contains("quarkus-maven-plugin");
        if text.contains("quarkus") && has_plugin && !is_parent {
            programs.push(Program { points, ..quarkus(survey, module, is_maven) });
            continue;
        }
        for (path, _) in files.iter().filter(|(_, code)| code.contains("static void main(")) {
            let class = path[sources.len()..].trim_end_matches(".java").replace('/', ".");
            let is_named = text.contains(&class) || clues.invocation.words.contains(&class);
            let stem = name_of(path).trim_end_matches(".java");
            let points = points + clues.points(stem, module) + sum([(5, is_named)]);
            programs.push(Program { points, ..with_main(survey, module, is_maven, class) });
        }
    }
    programs
}

fn quarkus(survey: &Survey, module: &str, is_maven: bool) -> Program {
    let (output, build) = match is_maven {
        true => (join(module, "target"), maven(survey, module, &[])),
        false => (join(module, "build"), gradle(survey, module, "quarkusBuild")),
    };
    let jar = format!("{output}/quarkus-app/quarkus-run.jar");
    Program {
        source: module.into(),
        build: Some(build),
        command: vec!["java".into(), "-jar".into(), jar],
        built_crds: Some(format!("{output}/kubernetes")),
        ..Program::default()
    }
}

/// It is run from its classes, since a jar may or may not hold its libraries.
fn with_main(survey: &Survey, module: &str, is_maven: bool, class: String) -> Program {
    let libraries = ["dependency:copy-dependencies", "-DincludeScope=runtime"];
    let (build, classes, libraries) = match is_maven {
        true => (maven(survey, module, &libraries), "target/classes", "target/dependency/*".into()),
        false => {
            let name = if module == "." { &survey.name } else { name_of(module) };
            let libraries = format!("build/install/{name}/lib/*");
            (gradle(survey, module, "installDist"), "build/classes/java/main", libraries)
        }
    };
    let (classes, libraries) = (join(module, classes), join(module, &libraries));
    Program {
        source: class.clone(),
        build: Some(build),
        command: vec!["java".into(), "-cp".into(), format!("{classes}:{libraries}"), class],
        built_crds: Some(format!("{classes}/META-INF/fabric8")),
        ..Program::default()
    }
}

fn maven(survey: &Survey, module: &str, goals: &[&str]) -> String {
    let maven = if survey.has("mvnw") { "./mvnw" } else { "mvn" };
    let part: &[&str] = match module {
        "." => &[],
        _ if survey.has("pom.xml") => &["-pl", module, "-am"],
        _ => &["-f", module],
    };
    shell(&[&[maven, "--quiet", "-DskipTests"], part, &["package"], goals].concat())
}

fn gradle(survey: &Survey, module: &str, task: &str) -> String {
    let gradle = if survey.has("gradlew") { "./gradlew" } else { "gradle" };
    shell(&[gradle, "--quiet", "-p", module, task])
}
