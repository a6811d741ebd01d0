//! `brownout init`: reads the repository in the current folder, and writes a project file for it.

mod deployment;
mod program;
mod survey;

use std::borrow::Borrow;
use std::io::Write;
use std::path::Path;

use brownout_base::{Error, printable};
use brownout_host::files;
use brownout_profiles::document::to_yaml;
use brownout_project::FILE_NAME;
use serde_json::{Value, json};
use survey::Survey;

/// One key of the file.
pub struct Line {
    pub key: &'static str,
    /// Without one, the key is left for the user to fill in.
    value: Option<Value>,
    /// Why the user should look at it.
    pub doubt: Option<String>,
}

impl Line {
    fn sure(key: &'static str, value: impl Into<Value>) -> Self {
        Self { key, value: Some(value.into()), doubt: None }
    }

    fn guessed(key: &'static str, value: impl Into<Value>, doubt: impl Into<String>) -> Self {
        Self { doubt: Some(doubt.into()), ..Self::sure(key, value) }
    }

    /// A guess if there were `others` to choose from. `mention` makes a sentence of them.
    fn among(
        key: &'static str,
        value: impl Into<Value>,
        others: &[impl Borrow<str>],
        mention: fn(String) -> String,
    ) -> Self {
        let doubt =
            (!others.is_empty()).then(|| format!("A guess. {}", mention(others.join(", "))));
        Self { doubt, ..Self::sure(key, value) }
    }

    fn missing(key: &'static str, doubt: impl Into<String>) -> Self {
        Self { key, value: None, doubt: Some(doubt.into()) }
    }

    fn text(&self) -> String {
        let doubt = self.doubt.iter().map(|doubt| format!("# {}\n", printable(doubt)));
        let entry = match &self.value {
            Some(value) => to_yaml(&json!({self.key: value})),
            None => format!("# {}:\n", self.key),
        };
        doubt.chain([entry]).collect()
    }
}

/// Gives the lines that it wrote.
pub async fn write() -> Result<Vec<Line>, Error> {
    let exists = || {
        Error::invalid(
            format!("there is a {FILE_NAME} already"),
            "edit it, or remove it to start again",
        )
    };
    if Path::new(FILE_NAME).symlink_metadata().is_ok() {
        return Err(exists());
    }
    let survey = Survey::of_current_folder();
    let deployment = deployment::find(&survey).await?;
    let program = program::find(&survey, deployment.name.as_deref());
    if program.is_none() && deployment.is_empty {
        return Err(Error::invalid(
            "this folder has no operator that `init` knows: no kubebuilder layout, Helm chart, kopf script, Go command, pom.xml or Cargo.toml",
            "run it in the root of the repository, or give `brownout run` the command after `--`",
        ));
    }
    let program = program.unwrap_or_else(|| {
        vec![Line::missing(
            "command",
            "No program was found. Give the one that the container runs.",
        )]
    });
    let cluster = [Line::sure("local-cluster", true), Line::sure("controllers", true)];
    let lines: Vec<_> = [Line::sure("version", 1)]
        .into_iter()
        .chain(program)
        .chain(cluster)
        .chain(deployment.lines)
        .collect();
    let text: String = lines.iter().map(Line::text).collect();
    let written = std::fs::File::create_new(FILE_NAME).and_then(|mut file| {
        let head = "# Read by `brownout run` and `brownout explore`. `brownout init --schema` lists its keys.\n";
        file.write_all([head, &text].concat().as_bytes()).inspect_err(|_| _ = std::fs::remove_file(FILE_NAME))
    });
    match written {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Err(exists()),
        written => {
            written.map(|()| lines).map_err(|error| files::unwritten(FILE_NAME.as_ref(), error))
        }
    }
}
