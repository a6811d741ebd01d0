//! Files that the user names on the command line.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use brownout_base::Error;
use brownout_profiles::document::{DocumentError, read_text};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

const DRAFT_PREFIX: &str = ".brownout-draft-";

/// Replaces `path` in one step. Only its owner can read it, unless `shared`.
pub fn write_whole(path: &Path, content: impl AsRef<[u8]>, shared: bool) -> std::io::Result<()> {
    if is_irreplaceable(path) {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let permissions = std::fs::Permissions::from_mode(if shared { 0o666 } else { 0o600 });
    let mut file = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .permissions(permissions)
        .tempfile_in(folder_of(path))?;
    file.write_all(content.as_ref())?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

/// What `write_whole` left in a folder when it was killed halfway.
pub fn drafts_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX))
        .map(|entry| entry.path())
}

/// Root could otherwise put a file in the place of /dev/null.
fn is_irreplaceable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Fails now, rather than after a long run, if `path` cannot be written.
pub fn check_writable(flag: &str, path: &Path) -> Result<(), Error> {
    let probe = if path.is_dir() {
        Err(std::io::ErrorKind::IsADirectory.into())
    } else {
        tempfile::tempfile_in(folder_of(path))
    };
    probe.map(drop).map_err(|error| {
        Error::invalid(
            format!("{flag} {}: cannot write it: {error}", path.display()),
            "name a file in a folder that you can write to",
        )
    })
}

/// Refuses an output, given with its flag, that would replace an input or another output.
pub fn check_apart(outputs: &[(&str, &Path)], inputs: &[PathBuf]) -> Result<(), Error> {
    let place = |path: &Path| {
        let in_folder = || Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
        // A device such as /dev/null loses nothing.
        path.canonicalize()
            .ok()
            .or_else(in_folder)
            .filter(|place| place.is_file() || !place.exists())
    };
    let inputs = inputs.iter().flat_map(|path| documents_at(path).unwrap_or_default());
    let mut taken: Vec<_> = inputs
        .filter(|path| path.exists())
        .map(|path| ("it would overwrite a file that this command reads".to_owned(), place(&path)))
        .collect();
    for (flag, path) in outputs {
        let own = place(path);
        if let Some((why, _)) = taken.iter().find(|(_, other)| own.is_some() && *other == own) {
            return Err(Error::invalid(
                format!("{flag} {}: {why}", path.display()),
                "name another file",
            ));
        }
        taken.push((format!("{flag} writes it too"), own));
    }
    Ok(())
}

pub fn read(flag: &str, path: &Path) -> Result<Vec<u8>, Error> {
    std::fs::read(path).map_err(|error| {
        Error::invalid(
            format!("{flag} {}: cannot read it: {error}", path.display()),
            "check the path and its permissions",
        )
    })
}

/// The control service's token, from a file or from `BROWNOUT_TOKEN`.
pub fn token(file: Option<&Path>) -> Result<Option<String>, Error> {
    let text = match file {
        Some(path) => String::from_utf8_lossy(&read("--control-token-file", path)?).into_owned(),
        None => match std::env::var("BROWNOUT_TOKEN") {
            Ok(token) if !token.is_empty() => token,
            _ => return Ok(None),
        },
    };
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::invalid(
            "the control token is empty, or not one word of ASCII",
            "make one with `openssl rand -hex 32`",
        ));
    }
    Ok(Some(token.to_owned()))
}

pub fn unwritten(path: &Path, error: std::io::Error) -> Error {
    Error::environment(
        format!("cannot write {}: {error}", path.display()),
        "check its folder, and make room on the disk",
    )
}

/// A JSON object of version 1.
#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn write_stored(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    write_whole(path, format!("{}\n", serde_json::json!(Stored { version: 1, content })), true)
        .map_err(|error| unwritten(path, error))
}

/// `what` reads like "an exploration".
pub fn read_stored<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T, Error> {
    const MAX_BYTES: usize = 256 << 20;
    let name = path.display().to_string();
    let text = read_text(&name, open(path)?, MAX_BYTES)?;
    let wrong = |error| {
        Error::invalid(
            format!("{name} is not {what}: {error}"),
            "give the file as Brownout wrote it, or remove it",
        )
    };
    match serde_json::from_str::<Stored<IgnoredAny>>(&text).map_err(wrong)?.version {
        1 => serde_json::from_str(&text).map_err(wrong),
        version => Err(Error::invalid(format!("{name} has version {version}"), "upgrade Brownout")),
    }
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
