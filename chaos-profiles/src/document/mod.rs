//! YAML and JSON input with bounded cost, and errors that point at the line.
//!
//! Profiles, config files, kubeconfigs and manifests are all read here.

mod de;
mod decode;
mod error;
pub(crate) mod tree;
mod write;

use std::io::Read;
use std::sync::Arc;

pub use decode::read_text;
pub use error::DocumentError;
pub(crate) use error::Place;
use error::Problem;
use serde::de::DeserializeOwned;
use tree::Node;
pub use write::to_yaml;

use crate::Mistake;

/// How one kind of file is read.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub max_bytes: usize,
    /// Errors never quote the file, because it holds credentials.
    pub secret: bool,
    /// A key without a value is an error, rather than the same as no key.
    pub strict: bool,
}

/// Reads a value that came from no file, so that its error has no place.
pub fn from_json<T: DeserializeOwned>(value: &serde_json::Value) -> Result<T, Mistake> {
    let format = Format { max_bytes: 0, secret: false, strict: false };
    let roots = tree::parse(&value.to_string(), format.max_bytes);
    let read = roots.and_then(|roots| de::Reader::new(&roots[0], format).read());
    read.map_err(|problem| problem.mistake)
}

/// One parsed YAML or JSON document.
#[derive(Clone, Debug)]
pub struct Document {
    source: Arc<Source>,
    pub(crate) root: Node,
}

#[derive(Debug)]
struct Source {
    name: String,
    text: String,
    format: Format,
}

impl Document {
    /// Reads a file that holds exactly one document. `name` is what errors call it.
    pub fn read(name: &str, input: impl Read, format: Format) -> Result<Self, DocumentError> {
        let mut documents = Self::read_all(name, input, format)?.into_iter();
        let Some(first) = documents.next() else {
            return Err(DocumentError::whole_file(
                name,
                "the file is empty",
                "check the path, and that the file was saved",
            ));
        };
        match documents.next() {
            None => Ok(first),
            Some(second) => Err(second.error_at(
                "",
                "a second document starts here",
                "keep one document per file",
            )),
        }
    }

    /// Reads a stream of documents, leaving out the empty ones.
    pub fn read_all(
        name: &str,
        input: impl Read,
        format: Format,
    ) -> Result<Vec<Self>, DocumentError> {
        let text = read_text(name, input, format.max_bytes)?;
        let source = Arc::new(Source { name: name.to_owned(), text, format });
        let roots = tree::parse(&source.text, format.max_bytes)
            .map_err(|problem| problem.in_source(&source))?;
        let filled = roots.into_iter().filter(|root| !root.is_null());
        Ok(filled.map(|root| Self { source: source.clone(), root }).collect())
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, DocumentError> {
        de::Reader::new(&self.root, self.source.format)
            .read()
            .map_err(|problem| problem.in_source(&self.source))
    }

    /// Check it first, because a newer file would otherwise fail on some unknown key.
    pub fn version(&self) -> Result<Option<u32>, DocumentError> {
        #[derive(serde::Deserialize)]
        struct Head {
            version: Option<u32>,
        }
        Ok(self.deserialize::<Head>()?.version)
    }

    /// An error at `path`, such as `faults/0/match`, or as near to it as the document goes.
    pub fn error_at(
        &self,
        path: &str,
        cause: impl Into<String>,
        hint: impl Into<String>,
    ) -> DocumentError {
        self.error_on(self.root.locate(path), cause, hint)
    }

    /// Where its first value stands.
    pub fn line(&self) -> usize {
        self.root.place.line
    }

    /// `FILE:LINE` of `path`.
    pub fn place_of(&self, path: &str) -> String {
        format!("{}:{}", self.source.name, self.root.locate(path).place.line)
    }

    pub(crate) fn error_on(
        &self,
        node: &Node,
        cause: impl Into<String>,
        hint: impl Into<String>,
    ) -> DocumentError {
        Problem::new(cause, hint).at(&node.place).in_source(&self.source)
    }
}

#[test]
fn a_mistake_passes_through_serde_in_two_parts() {
    let clause = serde_json::json!({"client": ["a; b"]});
    assert_eq!(
        from_json::<crate::Clause>(&clause).unwrap_err(),
        Mistake::new(
            "`a; b` is not an address or a range",
            "write it like 10.0.0.7 or 10.0.0.0/24"
        )
    );
}
