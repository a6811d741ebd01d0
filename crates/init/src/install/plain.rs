//! Folders of plain manifests, some of which may be Go templates.

use std::cmp::Reverse;

use brownout_cluster::Fields;
use regex::{Captures, Regex};
use serde_json::Value;

use super::{Install, workload};
use crate::part::{CRD, Origin, Part, is_crd, is_instance};
use crate::survey::{Survey, YAML, folder_of, is_aside, mentions_kind, name_of, objects_in};

/// Those that have a workload.
pub(super) fn folders(survey: &Survey) -> Vec<&str> {
    let has_workload = |path: &&str| mentions_kind(&survey.text(path), &workload::KINDS);
    let files = manifests(survey).filter(has_workload);
    let mut folders = Vec::from_iter(files.map(folder_of));
    folders.dedup();
    folders
}

/// Without the templates of charts.
pub(super) fn manifests(survey: &Survey) -> impl Iterator<Item = &str> {
    survey.ending_in(&YAML).filter(|path| {
        !(path.contains("templates/") && survey.nearest(folder_of(path), "Chart.yaml").is_some())
    })
}

pub(super) fn read(survey: &Survey, folder: &str) -> Install {
    let mut install = Install::of(folder, Vec::new());
    let files = Vec::from_iter(manifests(survey).filter(|path| folder_of(path) == folder));
    let mut parts = Vec::from_iter(files.iter().filter_map(|path| filled(survey, path)));
    let has_binding =
        |part: &Part| part.objects.iter().any(|it| it.kind().ends_with("RoleBinding"));
    if !parts.iter().any(has_binding) && folder != "." {
        // Its account and its roles may have a folder of their own, below or beside it.
        let above = Some(folder_of(folder)).filter(|above| *above != ".").unwrap_or(folder);
        let near = manifests(survey).filter(|path| path.starts_with(&format!("{above}/")));
        let near = near.filter(|path| folder_of(path) != folder && !is_aside(path));
        let grants = |it: &Value| it.group().starts_with("rbac.") || it.kind() == "ServiceAccount";
        let near = near.filter_map(|path| filled(survey, path));
        parts.extend(near.filter(|part| part.objects.iter().all(grants)));
    }
    let crds =
        Vec::from_iter(parts.iter().flat_map(|it| &it.objects).filter(|it| is_crd(it)).cloned());
    let is_sample = |it: &Value| crds.iter().any(|crd| is_instance(it, crd));
    let is_outdated = |it: &Value| it.kind() == CRD && !is_crd(it);
    parts.retain(|part| {
        let objects = &part.objects;
        !objects.iter().all(|it| is_sample(it) || is_optional(it) || is_outdated(it))
    });
    // Of two files with the same object, the variant has fewer objects or a longer name.
    parts.sort_by_key(|part| (Reverse(part.objects.len()), part.title().len()));
    for part in parts {
        if part.overlaps(install.objects()) {
            continue;
        }
        if let Origin::Made { about, .. } = &part.origin {
            install.notes.push(about.clone());
        }
        install.parts.push(part);
    }
    install.parts.sort_by_key(Part::title);
    install
}

/// OpenShift installs it only with a feature set that is off by default.
pub(super) fn is_optional(object: &Value) -> bool {
    let sets = object["metadata"]["annotations"]["release.openshift.io/feature-set"].as_str();
    sets.is_some_and(|sets| !sets.contains("Default"))
}

/// A template's plain fields get made-up values. One with logic in it is not read.
fn filled(survey: &Survey, path: &str) -> Option<Part> {
    const UNSET: &str = "brownout-unset";
    let text = survey.text(path);
    let field = Regex::new(r"\{\{-?\s*((?:\.\w+)+)\s*-?\}\}").expect("it is valid");
    if !field.is_match(&text) || mentions_kind(&text, &[CRD, "ConfigMap", "PrometheusRule"]) {
        return Some(Part::found(path, objects_in(&text)?));
    }
    let value = |found: &Captures| match found[1].to_lowercase() {
        name if name.contains("image") => "registry.invalid/image:latest",
        name if name.ends_with("namespace") => "default",
        name if name.ends_with("replicas") || name.ends_with("level") => "1",
        name if name.ends_with("version") => "0.0.1",
        _ => UNSET,
    };
    let mut objects = objects_in(&field.replace_all(&text, value))?;
    for object in &mut objects {
        let containers = object.pointer_mut("/spec/template/spec/containers");
        for container in containers.and_then(Value::as_array_mut).into_iter().flatten() {
            // The program's own default is a better guess than any.
            if let Some(variables) = container.get_mut("env").and_then(Value::as_array_mut) {
                variables.retain(|variable| variable["value"] != UNSET);
            }
        }
    }
    let stem = name_of(path).rsplit_once('.').map_or(path, |(stem, _)| stem);
    let about = format!("{path} is a template, so a copy with made-up values is applied.");
    Some(Part::made(stem, about, objects))
}
