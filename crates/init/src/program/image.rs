//! What the container runs: the Dockerfile's last stage, with the pod's own words over it.

use brownout_cluster::Fields;
use serde_json::Value;

use crate::part::strings;
use crate::survey::{Survey, folder_of, is_aside, name_of, unlikeness};

/// Where the main image is, when another folder has one too.
const FOLDERS: [&str; 5] = ["docker", "build", "image", "images", "operator"];
const WRAPPERS: [&str; 6] = ["tini", "tini-static", "dumb-init", "exec", "env", "--"];

#[derive(Default)]
pub(super) struct Image {
    /// The whole file, with its continued lines joined.
    pub recipe: String,
    entrypoint: Vec<String>,
    cmd: Vec<String>,
    /// Those that mean the same outside the image.
    pub variables: Vec<(String, String)>,
}

/// A container's command line.
#[derive(Default)]
pub(super) struct Invocation {
    pub words: Vec<String>,
    /// The manifests have all that follows the program, so `as` supplies it.
    pub is_in_manifests: bool,
}

impl Image {
    pub fn of(survey: &Survey) -> Self {
        let is_recipe = |path: &&str| {
            ["Dockerfile", "Containerfile"].iter().any(|it| name_of(path).contains(it))
        };
        let files = survey.files().filter(is_recipe).filter(|path| !is_aside(path));
        let mut images = Vec::from_iter(files.map(|path| (path, Self::parse(&survey.text(path)))));
        images.sort_by_key(|(path, image)| {
            let runs = [&image.entrypoint[..], &image.cmd].concat().join(" ").replace('_', "-");
            let is_usual = FOLDERS.contains(&name_of(folder_of(path)));
            let is_named = runs.contains(&survey.name);
            (
                path.contains('/'),
                runs.is_empty(),
                !is_named,
                !is_usual,
                unlikeness(path),
                path.len(),
            )
        });
        images.into_iter().next().map(|(_, image)| image).unwrap_or_default()
    }

    fn parse(text: &str) -> Self {
        let lines = Vec::from_iter(text.lines().filter(|it| !it.trim_start().starts_with('#')));
        let recipe = lines.join("\n").replace("\\\n", " ");
        let mut image = Self::default();
        for (verb, rest) in recipe.lines().filter_map(|it| it.trim().split_once([' ', '\t'])) {
            let words = || serde_json::from_str(rest).ok().or_else(|| shlex::split(rest));
            match &*verb.to_ascii_uppercase() {
                "FROM" => image = Self::default(),
                "ENTRYPOINT" => image.entrypoint = words().unwrap_or_default(),
                "CMD" => image.cmd = words().unwrap_or_default(),
                "ENV" => image.variables.extend(variables_in(&words().unwrap_or_default())),
                _ => {}
            }
        }
        Self { recipe, ..image }
    }

    /// As a kubelet puts the two together.
    pub fn invocation(&self, container: &Value) -> Invocation {
        let (command, args) = (strings(container.items("/command")), container.items("/args"));
        let args = strings(args);
        let given = [command.get(1..).unwrap_or_default(), &args].concat();
        let words = unwrapped(match (command.is_empty(), args.is_empty()) {
            (false, _) => [command, args].concat(),
            (true, false) if self.entrypoint.is_empty() && args[0].starts_with('-') => {
                [vec![String::new()], args].concat()
            }
            (true, false) => [self.entrypoint.clone(), args].concat(),
            (true, true) => [&self.entrypoint[..], &self.cmd].concat(),
        });
        // With no entrypoint to read, the arguments are taken as they are.
        let is_unknown = self.entrypoint.is_empty() && words == given;
        let is_in_manifests = is_unknown || words.get(1..).unwrap_or_default() == given;
        Invocation { words, is_in_manifests }
    }
}

impl Invocation {
    pub fn program(&self) -> &str {
        self.words.first().map_or("", |program| name_of(program))
    }

    /// The arguments that a compiled program's `command` has to spell out.
    pub fn arguments(&self) -> &[String] {
        // What a script does with its arguments is unknown.
        let is_left_out = self.is_in_manifests || self.program().ends_with(".sh");
        self.words.get(1..).filter(|_| !is_left_out).unwrap_or_default()
    }
}

/// Without an init process or a shell in front.
fn unwrapped(mut words: Vec<String>) -> Vec<String> {
    loop {
        words = match &words[..] {
            [first, rest @ ..] if WRAPPERS.contains(&name_of(first)) => {
                rest.iter().skip_while(|word| word.starts_with('-')).cloned().collect()
            }
            [shell, flag, script, ..]
                if matches!(name_of(shell), "sh" | "bash") && flag.ends_with('c') =>
            {
                let script = script.replace("\\\n", " ");
                let last = script.trim().rsplit(['\n', ';', '&']).next().unwrap_or_default();
                let words = shlex::split(last).unwrap_or_default();
                words.into_iter().filter(|word| word != "$@").collect()
            }
            _ => return words,
        }
    }
}

fn variables_in(words: &[String]) -> Vec<(String, String)> {
    const OF_TOOLS: [&str; 9] =
        ["PYTHON", "PIP_", "UV_", "POETRY_", "LANG", "LC_", "DEBIAN_", "TINI_", "USER"];
    let mut pairs = match words {
        [name, value] if !name.contains('=') => vec![(&**name, &**value)],
        _ => words.iter().filter_map(|word| word.split_once('=')).collect(),
    };
    pairs.retain(|(name, value)| {
        let is_of_files = value.starts_with('/') || value.contains('$') || value.ends_with(".jar");
        !is_of_files && !OF_TOOLS.iter().any(|start| name.starts_with(start))
    });
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
