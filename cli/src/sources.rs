//! Finds the profiles that PROFILE arguments stand for.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use brownout_profiles::document::{DocumentError, read_text};
use brownout_profiles::{LoadedProfile, MAX_PROFILE_BYTES, library};
use brownout_server::Error;

/// A profile's text, and what errors call it.
pub struct Source {
    pub name: String,
    pub text: String,
}

pub struct Found {
    pub source: Source,
    /// Those of the params given that this profile declares.
    pub params: BTreeMap<String, String>,
    pub loaded: LoadedProfile,
}

pub fn load(arguments: &[String], params: &BTreeMap<String, String>) -> Result<Vec<Found>, Error> {
    load_each(arguments, params)?.into_iter().collect()
}

/// With several profiles, a param goes to those that declare it, and one of them must.
pub fn load_each(
    arguments: &[String],
    params: &BTreeMap<String, String>,
) -> Result<Vec<Result<Found, Error>>, Error> {
    let sources: Vec<_> = arguments
        .iter()
        .flat_map(|argument| find(argument).unwrap_or_else(|error| vec![Err(error)]))
        .collect();
    let is_alone = sources.len() == 1;
    let load = |source: Result<Source, Error>| {
        let (source, mut params) = (source?, params.clone());
        if !is_alone {
            let declared = LoadedProfile::declared_params(&source.name, source.text.as_bytes())?;
            params.retain(|name, _| declared.contains(name));
        }
        Ok(Found {
            loaded: LoadedProfile::read(&source.name, source.text.as_bytes(), &params)?,
            source,
            params,
        })
    };
    let found: Vec<Result<Found, Error>> = sources.into_iter().map(load).collect();
    match params.keys().find(|name| {
        found
            .iter()
            .all(|found| found.as_ref().is_ok_and(|found| !found.params.contains_key(*name)))
    }) {
        Some(name) => Err(Error::invalid(
            format!("--set {name}: no profile has such a param"),
            "look under `params` in the profiles",
        )),
        None => Ok(found),
    }
}

fn find(argument: &str) -> Result<Vec<Result<Source, Error>>, Error> {
    let path = Path::new(argument);
    if argument == "-" {
        return Ok(vec![read("stdin", std::io::stdin())]);
    }
    if let Some(name) = argument.strip_prefix(library::SUITE_PREFIX) {
        let profiles = suite(name)?.profiles.iter();
        return Ok(profiles
            .map(|name| {
                library::find(name)
                    .map(|text| Source { name: (*name).into(), text: text.into() })
                    .map_err(Error::Invalid)
            })
            .collect());
    }
    match library::find(argument) {
        Ok(text) if !path.is_file() => {
            Ok(vec![Ok(Source { name: argument.into(), text: text.into() })])
        }
        Err(hint) if !path.exists() && !argument.contains(['/', '.']) => Err(Error::invalid(
            format!("`{argument}` is neither a file nor a built-in profile"),
            hint,
        )),
        _ => Ok(documents_at(path)?
            .iter()
            .map(|file| read(&file.display().to_string(), open(file)?))
            .collect()),
    }
}

pub fn suite(name: &str) -> Result<&'static library::Suite, Error> {
    library::find_suite(name)
        .map_err(|hint| Error::invalid(format!("there is no suite named `{name}`"), hint))
}

/// For commands that arm all of their profiles at once.
pub fn load_together(
    arguments: &[String],
    params: &BTreeMap<String, String>,
) -> Result<Vec<Found>, Error> {
    match arguments.iter().find(|argument| argument.starts_with(library::SUITE_PREFIX)) {
        Some(suite) => Err(Error::invalid(
            format!("the profiles of {suite} each need a fresh subject"),
            "use `brownout run`, or name one of them",
        )),
        None => load(arguments, params),
    }
}

fn read(name: &str, input: impl Read) -> Result<Source, Error> {
    Ok(Source { name: name.into(), text: read_text(name, input, MAX_PROFILE_BYTES)? })
}

pub fn open(path: &Path) -> Result<std::fs::File, Error> {
    std::fs::File::open(path)
        .map_err(|error| DocumentError::unreadable(&path.display().to_string(), &error).into())
}

/// The file itself, or a folder's YAML and JSON files in the order of their names.
pub fn documents_at(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let name = path.display().to_string();
    let entries = path
        .read_dir()
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| DocumentError::unreadable(&name, &error))?;
    let is_document = |path: &PathBuf| {
        path.extension().is_some_and(|found| {
            ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known))
        })
    };
    let visible =
        entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = visible.map(std::fs::DirEntry::path).filter(is_document).collect();
    files.sort();
    if files.is_empty() {
        return Err(DocumentError::whole_file(
            &name,
            "the folder has no .yaml, .yml or .json file",
            "name the folder that holds them",
        )
        .into());
    }
    Ok(files)
}
