//! Writes drafts, each over the last. It replaces and removes only what it wrote itself.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use brownout_base::{Error, printable};
use brownout_host::files;
use brownout_profiles::document::to_yaml;
use brownout_project::FILE_NAME;
use serde_json::{Value, json};

use crate::draft::{Draft, Paths, SERVICES};
use crate::part::{Origin, Part};
use crate::survey::{YAML, folder_of};
use crate::{Outcome, Written};

const HEAD: &str =
    "Read by `brownout run` and `brownout explore`. `brownout init --schema` lists its keys.";
const COMMENT_CHARACTERS: usize = 400;

pub(crate) struct Output {
    root: PathBuf,
    /// For the manifests that are made. It was not there before.
    folder: String,
    /// The text of each file, by its path from the root.
    written: BTreeMap<String, String>,
}

impl Output {
    pub fn in_folder(root: &Path) -> Result<Self, Error> {
        let is_free = |name: &str| root.join(name).symlink_metadata().is_err();
        if !is_free(FILE_NAME) {
            return Err(is_there(FILE_NAME));
        }
        let numbered = (2..).map(|number| format!("brownout-{number}.d"));
        let folder = ["brownout.d".to_owned()].into_iter().chain(numbered).find(|it| is_free(it));
        Ok(Self { root: root.into(), folder: folder.unwrap_or_default(), written: BTreeMap::new() })
    }

    pub fn finish(&mut self, draft: &Draft, outcome: Outcome) -> Result<Written, Error> {
        self.write(draft, &outcome)?;
        Ok(Written {
            folder: (self.written.len() > 1).then(|| self.folder.clone()),
            remarks: draft.all_remarks(matches!(outcome, Outcome::Ready(_))),
            outcome,
        })
    }

    /// Gives the project file's path.
    pub fn write(&mut self, draft: &Draft, outcome: &Outcome) -> Result<PathBuf, Error> {
        let mut texts = BTreeMap::new();
        let mut place = |part: &Part| self.place(part, &mut texts);
        let values = &draft.install.values;
        let about = "It makes the chart install its CRDs.";
        let made = values.made.iter().map(|made| Part::made("values", about, vec![made.clone()]));
        let paths = Paths {
            apply: self.by_folder(draft.install.parts.iter().map(&mut place).collect()),
            values: values.files.iter().cloned().chain(made.map(|part| place(&part))).collect(),
            work: self.by_folder(draft.work_parts().map(&mut place).collect()),
        };
        texts.insert(FILE_NAME.into(), project_file(draft, paths, outcome));
        self.replace_with(texts)?;
        Ok(self.root.join(FILE_NAME))
    }

    /// Its path. If it has to be made, `texts` gets its text.
    fn place(&self, part: &Part, texts: &mut BTreeMap<String, String>) -> String {
        let (stem, about) = match &part.origin {
            Origin::Found(path) => return path.clone(),
            Origin::Made { stem, about } => (stem, about),
        };
        // A CRD's kind may be any text.
        let stem = stem.replace(|it: char| !it.is_alphanumeric() && it != '_', "-");
        let mut paths = (1..).map(|number| match number {
            1 => format!("{}/{stem}.yaml", self.folder),
            _ => format!("{}/{stem}-{number}.yaml", self.folder),
        });
        let path = paths.find(|path| !texts.contains_key(path)).unwrap_or_default();
        let documents = Vec::from_iter(part.objects.iter().map(to_yaml));
        texts.insert(path.clone(), comment(about) + &documents.join("---\n"));
        path
    }

    /// A folder in place of its files, where it holds no others.
    fn by_folder(&self, paths: Vec<String>) -> Vec<String> {
        let is_whole = |folder: &str| {
            let held = files::documents_at(&self.root.join(folder)).unwrap_or_default();
            let is_listed = |file: &PathBuf| paths.iter().any(|path| self.root.join(path) == *file);
            held.len() > 1 && held.iter().all(is_listed) && ![".", &self.folder].contains(&folder)
        };
        let mut shorter = Vec::new();
        for path in &paths {
            let is_file = YAML.iter().any(|ending| path.ends_with(ending));
            let path = if is_file && is_whole(folder_of(path)) { folder_of(path) } else { path };
            if !shorter.iter().any(|it| it == path) {
                shorter.push(path.to_owned());
            }
        }
        shorter
    }

    fn replace_with(&mut self, texts: BTreeMap<String, String>) -> Result<(), Error> {
        for (name, old) in &self.written {
            if std::fs::read_to_string(self.root.join(name)).is_ok_and(|now| now != *old) {
                return Err(Error::invalid(
                    format!("{name} was edited while `init` was trying it, so it stays as it is"),
                    "go on with `brownout run suite:smoke`",
                ));
            }
        }
        for name in self.written.keys().filter(|name| !texts.contains_key(*name)) {
            _ = std::fs::remove_file(self.root.join(name));
        }
        _ = std::fs::remove_dir(self.root.join(&self.folder));
        for (name, text) in &texts {
            let path = self.root.join(name);
            let written = match self.written.contains_key(name) {
                true => files::write_whole(&path, text, true),
                false => create(&path, text),
            };
            written.map_err(|error| match error.kind() {
                std::io::ErrorKind::AlreadyExists => is_there(name),
                _ => files::unwritten(&path, error),
            })?;
        }
        self.written = texts;
        Ok(())
    }
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(files::folder_of(path))?;
    let mut file = std::fs::File::create_new(path)?;
    file.write_all(text.as_bytes()).inspect_err(|_| _ = std::fs::remove_file(path))
}

fn is_there(name: &str) -> Error {
    Error::invalid(format!("there is a {name} already"), "edit it, or remove it to start again")
}

fn project_file(draft: &Draft, paths: Paths, outcome: &Outcome) -> String {
    let mut text = comment(HEAD);
    if let Outcome::Needs(need) = outcome {
        text += &comment(&format!("When this was written, it still needed {}", need.what));
    }
    let remarks = draft.all_remarks(matches!(outcome, Outcome::Ready(_)));
    for (key, value) in draft.entries(paths) {
        let above = remarks.iter().filter(|remark| remark.key == key);
        let above = String::from_iter(above.map(|remark| comment(&remark.text)));
        text += &above;
        text += &match value {
            Some::<Value>(value) => to_yaml(&json!({key: value})),
            None if above.is_empty() => continue,
            None => format!("# {key}:\n"),
        };
    }
    let entries = String::from_iter(
        remarks.iter().filter(|it| it.key == SERVICES).map(|it| comment(&it.text)),
    );
    if !entries.is_empty() {
        text += &comment(
            "It dialed these, and nobody served them. Give each a `command`, an `upstream` or `replies`.",
        );
        text += &format!("# {SERVICES}:\n{entries}");
    }
    text
}

fn comment(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    let more = if line.chars().count() > COMMENT_CHARACTERS { " ..." } else { "" };
    format!("# {}{more}\n", printable(&String::from_iter(line.chars().take(COMMENT_CHARACTERS))))
}
