//! Reads kubeconfigs as kubectl does, and makes a target of one context.

mod client;
mod exec;
mod file;
mod narrow;
mod target;
#[cfg(test)]
mod tests;
mod user;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use brownout_base::Error;
use brownout_profiles::document::{Document, DocumentError, Format};
use brownout_profiles::suggest;
use file::{Context, File, Named};

const FORMAT: Format = Format { max_bytes: 16 << 20, secret: true, strict: false };

/// One or more files. Of entries with the same name, the first counts.
pub struct Kubeconfig(Vec<Source>);

struct Source {
    document: Document,
    file: File,
    /// What relative paths start from. A kubeconfig from a remote caller has none, and may name no files.
    folder: Option<PathBuf>,
}

/// A cluster, user or context, and where it stands.
struct Entry<'a> {
    source: &'a Source,
    path: String,
    item: &'a Named,
}

/// A context, and what it names.
struct Selection<'a> {
    context: &'a Named,
    cluster: Entry<'a>,
    user: Option<Entry<'a>>,
}

impl Kubeconfig {
    /// Reads a path, or a list of them as in `KUBECONFIG`, where missing files are passed over.
    pub fn read(paths: &OsStr) -> Result<Self, Error> {
        let listed: Vec<_> = std::env::split_paths(paths).filter(|path| path.exists()).collect();
        let paths = if listed.is_empty() || Path::new(paths).exists() {
            vec![PathBuf::from(paths)]
        } else {
            listed
        };
        let mut sources = Vec::new();
        for path in &paths {
            let name = path.display().to_string();
            let unreadable = |error| DocumentError::unreadable(&name, &error);
            let folder =
                std::path::absolute(path).map_err(unreadable)?.parent().map(Path::to_owned);
            let file = std::fs::File::open(path).map_err(unreadable)?;
            let document = if paths.len() == 1 {
                Some(Document::read(&name, file, FORMAT)?)
            } else {
                Document::read_all(&name, file, FORMAT)?.into_iter().next()
            };
            if let Some(document) = document {
                sources.push(Source { file: document.deserialize()?, document, folder });
            }
        }
        Ok(Self(sources))
    }

    /// Reads one that must be self-contained: nothing in it makes Brownout read a file or run a program.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let document = Document::read("kubeconfig", bytes, FORMAT)?;
        Ok(Self(vec![Source { file: document.deserialize()?, document, folder: None }]))
    }

    pub fn has_users(&self) -> bool {
        self.0.iter().any(|source| !source.file.users.is_empty())
    }

    fn select(&self, wanted: Option<&str>) -> Result<Selection<'_>, Error> {
        let context = self.context(wanted)?;
        let Context { cluster, user, .. } = &context.item.context;
        let find_user = || self.find("user", |file| &file.users, user, Some(&context));
        Ok(Selection {
            context: context.item,
            cluster: self.find("cluster", |file| &file.clusters, cluster, Some(&context))?,
            user: (!user.is_empty()).then(find_user).transpose()?,
        })
    }

    fn context(&self, wanted: Option<&str>) -> Result<Entry<'_>, Error> {
        let current = self
            .0
            .iter()
            .map(|source| source.file.current_context.as_str())
            .find(|name| !name.is_empty());
        match wanted.or(current) {
            Some(name) => self.find("context", |file| &file.contexts, name, None),
            None => Err(self.error(
                "current-context",
                "the kubeconfig has no current context".into(),
                "choose one with --context".into(),
            )),
        }
    }

    fn find<'a>(
        &'a self,
        kind: &str,
        list: fn(&File) -> &Vec<Named>,
        name: &str,
        named_by: Option<&Entry<'_>>,
    ) -> Result<Entry<'a>, Error> {
        let entries = || {
            self.0.iter().flat_map(|source| {
                list(&source.file)
                    .iter()
                    .enumerate()
                    .map(move |(index, item)| (source, index, item))
            })
        };
        if let Some((source, index, item)) = entries().find(|(.., item)| item.name == name) {
            return Ok(Entry { source, path: format!("{kind}s/{index}/{kind}"), item });
        }
        let cause = format!("there is no {kind} named `{name}`");
        let hint = suggest(name, &entries().map(|(.., item)| &item.name).collect::<Vec<_>>());
        Err(named_by.map_or_else(
            || self.error("contexts", cause.clone(), hint.clone()),
            |context| context.error(kind, &cause, &hint),
        ))
    }

    fn error(&self, path: &str, cause: String, hint: String) -> Error {
        self.0.first().map_or_else(
            || Error::invalid(&cause, &hint),
            |source| source.document.error_at(path, &cause, &hint).into(),
        )
    }
}

impl Entry<'_> {
    fn place(&self, key: &str) -> String {
        format!("{}: {key}", self.source.document.place_of(&format!("{}/{key}", self.path)))
    }

    fn error(&self, key: &str, cause: &str, hint: &str) -> Error {
        self.source.document.error_at(&format!("{}/{key}", self.path), cause, hint).into()
    }

    /// Where the file that `key` names is, if this kubeconfig may name any.
    fn resolve(&self, key: &str, path: &str) -> Result<PathBuf, Error> {
        let cause = format!(
            "`{key}` names a file or a program, and the server uses none on a caller's behalf"
        );
        let hint =
            "send credentials inline, as `kubectl config view --minify --flatten` writes them";
        self.source
            .folder
            .as_ref()
            .map(|folder| folder.join(path))
            .ok_or_else(|| self.error(key, &cause, hint))
    }
}
