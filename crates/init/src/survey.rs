//! The files of a repository that may say how its operator is built and deployed.

use std::path::{Path, PathBuf};

use brownout_cluster::{Fields, MANIFEST_FORMAT};
use brownout_profiles::document::Document;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

pub(crate) const YAML: [&str; 2] = [".yaml", ".yml"];
/// Java's packages are deep.
const DEEPEST: usize = 14;
const MOST_FILES: usize = 100_000;
const LARGEST_BYTES: u64 = 8 << 20;
/// What is fetched or built, and not the project's own.
const FOREIGN: [&str; 7] =
    ["vendor", "node_modules", "third_party", "target", "bin", "venv", "site-packages"];
/// Words that are in the name of any operator.
const GENERIC: [&str; 8] =
    ["operator", "controller", "manager", "kubernetes", "k8s", "kube", "cluster", "sigs"];

pub(crate) struct Survey {
    root: PathBuf,
    /// From the root, shallowest first, and those of tests last.
    paths: Vec<String>,
    /// What the project calls itself, in lower case.
    pub name: String,
}

impl Survey {
    pub fn of(root: &Path) -> Self {
        let is_own = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_hidden =
                name.starts_with('.') || name.starts_with('_') && !name.ends_with(".py");
            let is_ours = name.starts_with("brownout") && name.ends_with(".d");
            entry.depth() == 0 || !(is_hidden || is_ours || FOREIGN.contains(&&*name))
        };
        let entries = WalkDir::new(root).max_depth(DEEPEST).sort_by_file_name().into_iter();
        let files = entries.filter_entry(is_own).flatten().filter(|entry| entry.path().is_file());
        let relative = |file: DirEntry| Some(file.path().strip_prefix(root).ok()?.to_str()?.into());
        let mut paths: Vec<String> = files.take(MOST_FILES).filter_map(relative).collect();
        paths.sort_by_key(|path| (is_for_tests(path), path.matches('/').count()));
        let mut survey = Self { root: root.into(), paths, name: String::new() };
        survey.name = survey.own_name().unwrap_or_default().to_lowercase();
        survey
    }

    fn own_name(&self) -> Option<String> {
        let go_mod = self.text("go.mod");
        let module = go_mod.lines().find_map(|line| line.strip_prefix("module "));
        let is_version = |step: &&str| step.trim_start_matches('v').parse::<u32>().is_ok();
        match module.and_then(|module| module.trim().rsplit('/').find(|step| !is_version(step))) {
            Some(name) => Some(name.into()),
            None => Some(self.root.canonicalize().ok()?.file_name()?.to_str()?.into()),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// As it is opened from the current folder.
    pub fn path(&self, path: &str) -> PathBuf {
        if self.root == Path::new(".") { path.into() } else { self.root.join(path) }
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).is_file()
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    pub fn ending_in(&self, endings: &[&str]) -> impl Iterator<Item = &str> {
        self.files().filter(|path| endings.iter().any(|it| path.to_lowercase().ends_with(it)))
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &str> {
        self.files().filter(move |path| name_of(path) == name)
    }

    /// The folder of the nearest file of this name, at or above `folder`.
    pub fn nearest<'a>(&self, mut folder: &'a str, name: &str) -> Option<&'a str> {
        while !self.has(&join(folder, name)) {
            folder = (folder != ".").then(|| folder_of(folder))?;
        }
        Some(folder)
    }

    /// Empty for a file that is too large, or is not text.
    pub fn text(&self, path: &str) -> String {
        let path = self.path(path);
        let is_small = path.metadata().is_ok_and(|file| file.len() <= LARGEST_BYTES);
        let text = is_small.then(|| std::fs::read_to_string(path).ok()).flatten();
        text.unwrap_or_default().trim_start_matches('\u{feff}').replace("\r\n", "\n")
    }

    /// How many of the words that set this project apart are in `text`.
    pub fn kinship(&self, text: &str) -> usize {
        let text = text.to_lowercase();
        let words = self.name.split(|letter: char| !letter.is_alphanumeric());
        words
            .filter(|word| word.len() > 2 && !GENERIC.contains(word) && text.contains(word))
            .count()
    }
}

/// None unless the text is Kubernetes objects, and nothing else.
pub(crate) fn objects_in(text: &str) -> Option<Vec<Value>> {
    let mut objects = Vec::new();
    for document in Document::read_all("", text.as_bytes(), MANIFEST_FORMAT).ok()? {
        let root: Value = document.deserialize().ok()?;
        match root["items"].as_array().filter(|_| root.kind().ends_with("List")) {
            Some(items) => objects.extend(items.iter().cloned()),
            None => objects.push(root),
        }
    }
    let is_whole =
        |it: &Value| [it.text("/apiVersion"), it.kind(), it.name()].iter().all(|it| !it.is_empty());
    (!objects.is_empty() && objects.iter().all(is_whole)).then_some(objects)
}

/// Whether the text may hold an object of one of these kinds. It is much cheaper than parsing.
pub(crate) fn mentions_kind(text: &str, kinds: &[&str]) -> bool {
    text.match_indices("kind:").any(|(at, key)| {
        let rest = text[at + key.len()..].trim_start_matches([' ', '"', '\'']);
        let kind = rest.split(|letter: char| !letter.is_alphanumeric()).next();
        kind.is_some_and(|kind| kinds.contains(&kind))
    })
}

/// `.` for a file at the top.
pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

pub(crate) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder == "." { name.into() } else { format!("{folder}/{name}") }
}

/// Whether one of the path's words, between slashes, dashes and the like, is among these.
pub(crate) fn has_word(path: &str, words: &[&str]) -> bool {
    let mut own = path.split(|letter: char| !letter.is_alphanumeric());
    own.any(|word| words.iter().any(|it| it.eq_ignore_ascii_case(word)))
}

pub(crate) fn is_for_tests(path: &str) -> bool {
    has_word(path, &["test", "tests", "testdata", "testing", "e2e", "systemtest", "fixtures"])
        || path.split('/').any(|step| matches!(step, "integration" | "hack" | "conformance"))
}

/// It shows or serves the operator, and is not the operator itself.
pub(crate) fn is_aside(path: &str) -> bool {
    const FOLDERS: [&str; 14] = [
        "ci",
        "ui",
        "example",
        "examples",
        "samples",
        "demo",
        "doc",
        "docs",
        "site",
        "website",
        "tools",
        "scripts",
        "contrib",
        "benchmark",
    ];
    is_for_tests(path) || path.split('/').any(|step| FOLDERS.contains(&&*step.to_lowercase()))
}

/// Lower for a name that is more like an operator's.
pub(crate) fn unlikeness(name: &str) -> u8 {
    const HELPERS: [&str; 9] =
        ["webhook", "injector", "agent", "exporter", "cleanup", "proxy", "sidecar", "gen", "ctl"];
    let name = name.to_lowercase();
    match () {
        () if HELPERS.iter().any(|word| name.ends_with(word)) => 2,
        () if ["operator", "controller", "manager"].iter().any(|word| name.contains(word)) => 0,
        () => 1,
    }
}
