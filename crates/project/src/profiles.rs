//! Finds the profiles that PROFILE arguments stand for.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use brownout_base::Error;
use brownout_host::files::{documents_at, open};
use brownout_profiles::document::read_text;
use brownout_profiles::{LoadedProfile, MAX_PROFILE_BYTES, library};

const STDIN: &str = "stdin";

/// A profile's text, and what errors call it.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// The PROFILE argument that stands for it.
    pub fn argument(&self) -> &str {
        if self.name == STDIN { "-" } else { &self.name }
    }
}

#[derive(Clone)]
pub struct Found {
    pub source: Source,
    /// Those of the params given that this profile declares.
    pub params: BTreeMap<String, String>,
    pub loaded: LoadedProfile,
}

impl Found {
    pub fn is_built_in(&self) -> bool {
        library::find(&self.loaded.profile().name).is_ok_and(|text| text == self.source.text)
    }

    /// The same profile with more params, and those as `NAME=VALUE, ...`, unless the user has set them all.
    pub fn with_defaults(
        &self,
        mut defaults: BTreeMap<String, String>,
    ) -> Result<Option<(Self, String)>, Error> {
        defaults.retain(|name, _| !self.params.contains_key(name));
        if defaults.is_empty() {
            return Ok(None);
        }
        let shown = Vec::from_iter(defaults.iter().map(|(name, value)| format!("{name}={value}")));
        defaults.extend(self.params.clone());
        Ok(Some((load_text(&self.source.name, &self.source.text, &defaults)?, shown.join(", "))))
    }
}

pub fn load(arguments: &[String], params: &BTreeMap<String, String>) -> Result<Vec<Found>, Error> {
    load_each(arguments, params)?.into_iter().collect()
}

/// Reads what `arguments` stand for, and checks nothing.
pub fn find_all(arguments: &[String]) -> Result<Vec<Source>, Error> {
    find_each(arguments).into_iter().collect()
}

pub fn load_sources(
    sources: &[Source],
    params: &BTreeMap<String, String>,
) -> Result<Vec<Found>, Error> {
    with_params(sources.iter().cloned().map(Ok).collect(), params)?.into_iter().collect()
}

/// `name` stands for its file in errors.
pub fn load_text(
    name: &str,
    text: &str,
    params: &BTreeMap<String, String>,
) -> Result<Found, Error> {
    Ok(load_sources(&[Source { name: name.into(), text: text.into() }], params)?.remove(0))
}

/// One bad profile does not hide the errors of the others.
pub fn load_each(
    arguments: &[String],
    params: &BTreeMap<String, String>,
) -> Result<Vec<Result<Found, Error>>, Error> {
    with_params(find_each(arguments), params)
}

fn find_each(arguments: &[String]) -> Vec<Result<Source, Error>> {
    arguments
        .iter()
        .flat_map(|argument| find(argument).unwrap_or_else(|error| vec![Err(error)]))
        .collect()
}

/// With several profiles, a param goes to those that declare it, and one of them must.
fn with_params(
    sources: Vec<Result<Source, Error>>,
    params: &BTreeMap<String, String>,
) -> Result<Vec<Result<Found, Error>>, Error> {
    let is_alone = sources.len() == 1;
    let load = |source: Result<Source, Error>| {
        let source = source?;
        let mut params = params.clone();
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
    let is_unknown = |name: &&String| {
        found.iter().all(|found| found.as_ref().is_ok_and(|it| !it.params.contains_key(*name)))
    };
    match params.keys().find(is_unknown) {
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
        return Ok(vec![read(STDIN, std::io::stdin())]);
    }
    if let Some(name) = argument.strip_prefix(library::SUITE_PREFIX) {
        let names = suite(name)?.profiles.iter();
        return Ok(names.map(|name| built_in(name).map_err(Error::bad_input)).collect());
    }
    match built_in(argument) {
        Ok(source) if !path.is_file() => Ok(vec![Ok(source)]),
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

/// The error is advice on the name.
fn built_in(name: &str) -> Result<Source, String> {
    library::find(name).map(|text| Source { name: name.into(), text: text.into() })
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
