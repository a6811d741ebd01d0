//! `crds`: other projects' APIs, from the Go modules that the subject is built with.
//!
//! They are looked up at each run, so they follow go.mod, and nobody commits a copy.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use brownout_base::Error;
use walkdir::{DirEntry, WalkDir};

/// A CRD names itself and its kind before its schema begins.
const HEAD_BYTES: u64 = 4096;
const DEEPEST: usize = 8;
const NOT_SHIPPED: [&str; 6] = ["test", "tests", "testdata", "templates", "examples", "hack"];
/// In a group's name, they say nothing of whose it is.
const COMMON_WORDS: [&str; 8] = ["io", "com", "org", "dev", "k8s", "x-k8s", "config", "operator"];
const MOST_MODULES: usize = 3;

#[derive(Clone, Debug)]
pub struct Definition {
    pub kind: String,
    pub path: PathBuf,
    /// It is for a feature set or a channel that clusters do not have by default.
    is_variant: bool,
}

/// By the CRD's name, such as `proxies.config.openshift.io`.
pub type Definitions = BTreeMap<String, Definition>;

/// Whether a module that is not in the cache yet is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Download {
    IfNeeded,
    Never,
}

pub fn vendored(folder: &Path) -> Definitions {
    definitions_in(&folder.join("vendor"))
}

/// Those of `names` that vendor/ has, or else a module of go.mod that is named like their group.
pub fn find(folder: &Path, names: &[String], download: Download) -> Definitions {
    let mut known = vendored(folder);
    let go_mod = std::fs::read_to_string(folder.join("go.mod")).unwrap_or_default();
    let mut searched = Vec::new();
    for name in names {
        for module in modules_for(name, &go_mod) {
            if !known.contains_key(name) && !searched.contains(&module) {
                searched.push(module);
                let found = cached(module, download).map(|it| definitions_in(&it));
                for (name, definition) in found.unwrap_or_default() {
                    known.entry(name).or_insert(definition);
                }
            }
        }
    }
    known.retain(|name, _| names.contains(name));
    known
}

pub(crate) fn paths(folder: &Path, names: &[String]) -> Result<Vec<PathBuf>, Error> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let found = find(folder, names, Download::IfNeeded);
    let path = |name: &String| {
        found.get(name).map(|it| it.path.clone()).ok_or_else(|| {
            Error::invalid(
                format!("the CRD `{name}` is neither in vendor/ nor in a module of go.mod"),
                "write it as PLURAL.GROUP, check that `go mod download` works, or --apply its file",
            )
        })
    };
    names.iter().map(path).collect()
}

/// Each is a path and a version. Those that hold APIs come first.
fn modules_for<'a>(name: &str, go_mod: &'a str) -> Vec<(&'a str, &'a str)> {
    let words = Vec::from_iter(name.split('.').skip(1).filter(|it| !COMMON_WORDS.contains(it)));
    let required = |line: &'a str| {
        // Of a replacement, only the right side is built.
        let line = line.rsplit("=>").next()?.trim().trim_start_matches("require ");
        let mut fields = line.split_whitespace();
        Some((fields.next()?, fields.next().filter(|version| version.starts_with('v'))?))
    };
    let is_named_alike = |(path, _): &(&str, &str)| {
        path.starts_with(char::is_alphanumeric)
            && path.split(['/', '.']).any(|step| {
                words.iter().any(|word| step == *word || step.strip_suffix("-api") == Some(word))
            })
    };
    let mut modules = Vec::from_iter(go_mod.lines().rev().filter_map(required));
    modules.retain(is_named_alike);
    modules.sort_by_key(|(path, _)| (!path.contains("api"), path.len()));
    modules.truncate(MOST_MODULES);
    modules
}

fn cached((path, version): (&str, &str), download: Download) -> Option<PathBuf> {
    let go = |arguments: &[&str]| {
        let mut go = Command::new("go");
        // Outside a module, it has no go.sum to change.
        go.args(arguments).current_dir("/").env_remove("GOFLAGS").stdin(Stdio::null());
        String::from_utf8(go.output().ok()?.stdout).ok()
    };
    let module = format!("{path}@{version}");
    let escaped = module.chars().map(|letter| match letter.is_ascii_uppercase() {
        true => format!("!{}", letter.to_ascii_lowercase()),
        false => letter.into(),
    });
    let folder = Path::new(go(&["env", "GOMODCACHE"])?.trim()).join(String::from_iter(escaped));
    if !folder.is_dir() && download == Download::IfNeeded {
        go(&["mod", "download", &module]);
    }
    folder.is_dir().then_some(folder)
}

fn definitions_in(folder: &Path) -> Definitions {
    let is_shipped = |entry: &DirEntry| !NOT_SHIPPED.iter().any(|name| entry.file_name() == *name);
    let entries = WalkDir::new(folder).max_depth(DEEPEST).sort_by_file_name().into_iter();
    let files = entries.filter_entry(is_shipped).flatten().map(DirEntry::into_path);
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "yaml" || it == "yml"));
    let mut found = Vec::from_iter(files.filter_map(definition_at));
    // Of several, the last is kept.
    found.sort_by_key(|(_, it)| std::cmp::Reverse((it.is_variant, it.path.as_os_str().len())));
    found.into_iter().fold(Definitions::new(), |mut all, (name, definition)| {
        all.insert(name, definition);
        all
    })
}

fn definition_at(path: PathBuf) -> Option<(String, Definition)> {
    let mut head = Vec::new();
    std::fs::File::open(&path).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    let head = String::from_utf8_lossy(&head);
    let after = |start: &str| {
        let mut lines = head.trim_start_matches('\u{feff}').lines();
        lines.find_map(|line| line.strip_prefix(start)).map(|it| it.trim_matches([' ', '"']))
    };
    (after("apiVersion:")? == "apiextensions.k8s.io/v1").then_some(())?;
    let is_variant = after("    release.openshift.io/feature-set:")
        .is_some_and(|sets| !sets.contains("Default"))
        || ["experimental", "Hypershift"].iter().any(|it| path.to_string_lossy().contains(it));
    let definition = Definition { kind: after("    kind:")?.into(), path, is_variant };
    Some((after("  name:")?.into(), definition))
}

#[test]
fn a_group_leads_to_the_modules_that_are_named_like_it() {
    let go_mod = "module a.example/b\r\nrequire (\r\n\tgithub.com/acme/client-go v1.0.0\r\n\
        \tgithub.com/acme/api v1.1.0 // indirect\r\n\tsigs.k8s.io/gateway-api v2.0.0\r\n)\r\n\
        replace github.com/acme/api => github.com/acme/api v1.2.0\r\nreplace x.example/y => ../acme";
    let acme = modules_for("proxies.config.acme.io", go_mod);
    assert_eq!(acme[0], ("github.com/acme/api", "v1.2.0"));
    assert_eq!(acme[2], ("github.com/acme/client-go", "v1.0.0"));
    let gateway = modules_for("gateways.gateway.networking.k8s.io", go_mod);
    assert_eq!(gateway, [("sigs.k8s.io/gateway-api", "v2.0.0")]);
}
