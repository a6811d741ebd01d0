//! Helm charts, and what makes one render that does not as it is.

use std::path::{Path, PathBuf};

use brownout_cluster::{Fields, MANIFEST_FORMAT, Rendering};
use brownout_host::process::Scratch;
use brownout_profiles::document::{Document, to_yaml};
use serde_json::{Map, Value};
use walkdir::WalkDir;

use super::{Install, render};
use crate::part::Part;
use crate::survey::{Survey, YAML, folder_of, join, name_of};

const MOST_VALUES_FILES: usize = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Values {
    pub files: Vec<String>,
    /// For a file that `init` writes.
    pub made: Option<Value>,
}

/// `given` are the user's values files.
pub(super) async fn read(
    survey: &Survey,
    chart: &str,
    given: &[PathBuf],
) -> Result<Install, String> {
    let given = Vec::from_iter(given.iter().map(|path| path.display().to_string()));
    let mut values = Values { files: given.clone(), made: None };
    let cause = match render_with(survey, survey.path(chart), &values).await {
        Ok(objects) => {
            return Ok(Install { values, ..Install::of(chart, vec![Part::found(chart, objects)]) });
        }
        Err(cause) => cause,
    };
    if let Some(install) = without_remote_dependencies(survey, chart, &values).await {
        return Ok(install);
    }
    let is_values = |path: &&str| {
        let is_beside = folder_of(path) == chart && name_of(path).contains("values");
        is_beside && name_of(path) != "values.yaml" || folder_of(path) == join(chart, "ci")
    };
    let files = survey.ending_in(&YAML).filter(is_values).filter(|_| given.is_empty());
    for file in files.take(MOST_VALUES_FILES) {
        values.files = vec![file.into()];
        if let Ok(objects) = render_with(survey, survey.path(chart), &values).await {
            let notes = vec![format!("The chart needs values, so it gets those of {file}.")];
            return Ok(Install {
                values,
                notes,
                ..Install::of(chart, vec![Part::found(chart, objects)])
            });
        }
    }
    Err(format!("{cause}. `brownout init --values F` gives it values"))
}

/// Turns on what the chart's values have for installing CRDs.
pub(super) async fn with_crds(survey: &Survey, install: &Install) -> Option<(Values, Vec<Value>)> {
    let defaults = document(&survey.text(&join(&install.source, "values.yaml")))?;
    let values = Values { made: Some(switches(&defaults, false)?), ..install.values.clone() };
    let objects = render_with(survey, survey.path(&install.source), &values).await.ok()?;
    Some((values, objects))
}

fn switches(values: &Value, is_about_crds: bool) -> Option<Value> {
    let switch = |(key, value): (&String, &Value)| {
        let word = key.to_lowercase();
        let is_about_crds = is_about_crds || word.contains("crd");
        let installs = ["install", "create", "enable"].iter().any(|it| word.contains(it));
        let on = (*value == false && is_about_crds && installs).then_some(true.into());
        Some((key.clone(), on.or_else(|| switches(value, is_about_crds))?))
    };
    let on = Map::from_iter(values.as_object()?.iter().filter_map(switch));
    (!on.is_empty()).then_some(on.into())
}

async fn render_with(
    survey: &Survey,
    chart: PathBuf,
    values: &Values,
) -> Result<Vec<Value>, String> {
    let scratch = Scratch::new().map_err(|error| error.to_string())?;
    let made = values.made.as_ref().map(|made| scratch.write("values.yaml", &to_yaml(made)));
    let made = made.transpose().map_err(|error| error.to_string())?;
    let values = values.files.iter().map(|file| survey.path(file)).chain(made).collect();
    render(chart, &Rendering { values, ..Rendering::default() }).await
}

/// A copy is rendered, since `helm dependency build` would dial out and write to the repository.
async fn without_remote_dependencies(
    survey: &Survey,
    chart: &str,
    values: &Values,
) -> Option<Install> {
    let mut about = document(&survey.text(&join(chart, "Chart.yaml")))?;
    let scratch = Scratch::new().ok()?;
    let copy = scratch.path().join("chart");
    copy_folder(&survey.path(chart), &copy)?;
    let dependencies = about.get_mut("dependencies")?.as_array_mut()?;
    let mut left_out = Vec::new();
    dependencies.retain(|dependency| {
        let name = name_of(dependency.text("/name"));
        let place = copy.join("charts").join(name);
        let local = dependency.text("/repository").strip_prefix("file://");
        let is_there = place.is_dir()
            || local.and_then(|it| copy_folder(&survey.path(chart).join(it), &place)).is_some();
        left_out.extend((!is_there).then(|| name.to_owned()));
        is_there
    });
    std::fs::write(copy.join("Chart.yaml"), to_yaml(&about)).ok()?;
    let objects = render_with(survey, copy, values).await.ok()?;
    let without = match left_out.is_empty() {
        true => String::new(),
        false => format!(", without {}", left_out.join(", ")),
    };
    let about = format!(
        "The chart {chart}, rendered{without}. After `helm dependency build`, apply the chart itself."
    );
    let part = Part::made("chart", &about, objects);
    Some(Install { notes: vec![about], ..Install::of(chart, vec![part]) })
}

fn copy_folder(from: &Path, to: &Path) -> Option<()> {
    for entry in WalkDir::new(from).follow_links(true) {
        let entry = entry.ok()?;
        let place = to.join(entry.path().strip_prefix(from).ok()?);
        match entry.file_type().is_dir() {
            true => std::fs::create_dir_all(place).ok()?,
            false => std::fs::write(place, std::fs::read(entry.path()).ok()?).ok()?,
        }
    }
    Some(())
}

pub(super) fn document(text: &str) -> Option<Value> {
    Document::read("", text.as_bytes(), MANIFEST_FORMAT).ok()?.deserialize().ok()
}
