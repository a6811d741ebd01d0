//! The files of a repository that may say how its operator is built and deployed.

use std::path::Path;

use walkdir::{DirEntry, WalkDir};

const DEEPEST: usize = 6;
const MOST_FILES: usize = 100_000;
const LARGEST_BYTES: u64 = 8 << 20;
/// What is fetched or built, and not the project's own.
const FOREIGN: [&str; 7] =
    ["vendor", "node_modules", "third_party", "target", "bin", "venv", "site-packages"];

/// Paths from the current folder, shallowest first.
pub(super) struct Survey(Vec<String>);

impl Survey {
    pub fn of_current_folder() -> Self {
        let is_own = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with(['.', '_']) || FOREIGN.contains(&&*name))
        };
        let entries = WalkDir::new(".")
            .max_depth(DEEPEST)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_own);
        let files = entries.flatten().filter(|entry| entry.path().is_file()).take(MOST_FILES);
        let mut paths: Vec<String> = files
            .filter_map(|file| Some(file.path().strip_prefix(".").ok()?.to_str()?.into()))
            .collect();
        paths.sort_by_key(|path| (is_for_tests(path), path.matches('/').count()));
        Self(paths)
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.iter().any(|known| known == path)
    }

    /// The files with one of these endings.
    pub fn ending_in(&self, endings: &[&str]) -> impl Iterator<Item = &str> {
        let paths = self.0.iter().map(String::as_str);
        paths
            .filter(|path| endings.iter().any(|ending| path.to_ascii_lowercase().ends_with(ending)))
    }
}

/// Empty for a file that is too large, or is not text.
pub(super) fn text_of(path: &str) -> String {
    let is_small = Path::new(path).metadata().is_ok_and(|file| file.len() <= LARGEST_BYTES);
    is_small.then(|| std::fs::read_to_string(path).ok()).flatten().unwrap_or_default()
}

/// `.` for a file at the top.
pub(super) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

pub(super) fn is_for_tests(path: &str) -> bool {
    path.split('/')
        .any(|step| matches!(step, "test" | "tests" | "testdata" | "e2e" | "integration" | "hack"))
}

/// Lower for a name that is more like an operator's.
pub(super) fn unlikeness(name: &str) -> u8 {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match () {
        () if has(&["webhook", "injector", "agent", "exporter", "cleanup"]) => 2,
        () if has(&["operator", "controller", "manager"]) => 0,
        () => 1,
    }
}
