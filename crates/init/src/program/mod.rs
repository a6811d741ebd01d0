//! Ranks the ways to build and start the operator.

mod go;
mod image;
mod java;
mod python;
mod rust;

use std::collections::BTreeSet;

use brownout_base::shell_words;
use brownout_cluster::Fields;
use image::{Image, Invocation};
use serde_json::Value;

use crate::install::Workload;
use crate::survey::{Survey, is_aside, unlikeness};

/// A program that is further behind the best is not worth a build.
const RIVAL_POINTS: i32 = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Program {
    /// Where its source is.
    pub source: String,
    pub build: Option<String>,
    pub command: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// A folder that the build is expected to write CRDs to.
    pub built_crds: Option<String>,
    points: i32,
}

/// What the repository says of its program, whatever the language.
struct Clues<'a> {
    survey: &'a Survey,
    image: Image,
    invocation: Invocation,
    workload: Option<&'a Workload>,
}

/// The likeliest comes first.
pub(crate) fn candidates(survey: &Survey, workload: Option<&Workload>) -> Vec<Program> {
    let image = Image::of(survey);
    let container = workload.map_or(&Value::Null, |workload| &workload.container);
    let clues = Clues { survey, invocation: image.invocation(container), image, workload };
    let finders = [go::find, python::find, java::find, rust::find, of_operator_sdk];
    let mut programs = Vec::from_iter(finders.iter().flat_map(|find| find(&clues)));
    programs.sort_by_key(|program| -program.points);
    let mut sources = BTreeSet::new();
    programs.retain(|program| sources.insert(program.source.clone()));
    let best = programs.first().map_or(0, |best| best.points);
    programs.retain(|program| program.points + RIVAL_POINTS >= best);
    let mut variables = clues.image.variables;
    variables.retain(|(name, _)| container.named("/env", name).is_null());
    for program in &mut programs {
        program.variables.extend(variables.iter().cloned());
        program.command = with_references(std::mem::take(&mut program.command));
    }
    programs
}

impl Clues<'_> {
    /// For a program of this name, whose source is there.
    fn points(&self, name: &str, source: &str) -> i32 {
        let is_deployed = self.workload.is_some_and(|it| it.object.name().ends_with(name));
        let signs = [
            (8, self.invocation.program() == name),
            (3, is_deployed),
            (2, self.survey.name == name),
            (-20, is_aside(source)),
        ];
        sum(signs) - 3 * i32::from(unlikeness(name))
    }

    /// A compiled program, with the arguments that `as` would not give it.
    fn command(&self, program: String) -> Vec<String> {
        [&[program], self.invocation.arguments()].concat()
    }
}

fn sum<const N: usize>(signs: [(i32, bool); N]) -> i32 {
    signs.iter().filter(|(_, holds)| *holds).map(|(points, _)| points).sum()
}

fn shell(words: &[&str]) -> String {
    shell_words(&Vec::from_iter(words.iter().map(ToString::to_string)))
}

/// A kubelet fills in `$(NAME)`, and a Dockerfile's shell `$NAME`. Here a shell does both.
fn with_references(command: Vec<String>) -> Vec<String> {
    if !command.iter().any(|word| word.contains('$')) {
        return command;
    }
    let reference = regex::Regex::new(r"\$(?:\((\w+)\)|\{(\w+)\}|(\w+))").expect("it is valid");
    let quoted = command.iter().map(|word| {
        let word = format!("'{}'", word.replace('\'', r"'\''"));
        reference.replace_all(&word, r#"'"$${$1$2$3}"'"#).into_owned()
    });
    vec!["sh".into(), "-c".into(), format!("exec {}", Vec::from_iter(quoted).join(" "))]
}

fn of_operator_sdk(clues: &Clues) -> Vec<Program> {
    let source = "watches.yaml";
    let is_helm = clues.survey.text(source).contains("chart:");
    let base = if is_helm { "helm-operator" } else { "ansible-operator" };
    let command = vec![base.into(), "run".into()];
    let program = Program { source: source.into(), command, ..Program::default() };
    Vec::from_iter(clues.survey.has(source).then_some(program))
}
