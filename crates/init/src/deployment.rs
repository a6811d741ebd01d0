//! Finds the operator's manifests, the workload that runs it, and samples of its custom resources.

use std::collections::BTreeSet;

use brownout_base::Error;
use brownout_cluster::workload::{
    container_names, default_container, short_title, template_of, template_pointer,
};
use brownout_cluster::{Fields, Manifests, Rendering};
use serde_json::Value;

use super::Line;
use super::survey::{Survey, folder_of, is_for_tests, text_of, unlikeness};

const CRD: &str = "CustomResourceDefinition";
const YAML: [&str; 2] = [".yaml", ".yml"];
const KUBEBUILDER_MANIFESTS: &str = "config/default";
const KUBEBUILDER_SAMPLES: &str = "config/samples";
const MOST_KUSTOMIZATIONS: usize = 16;
/// Where Java's generators write, in the build.
const QUARKUS_CRDS: &str = "target/kubernetes";
const FABRIC8_CRDS: &str = "target/classes/META-INF/fabric8";

pub(super) struct Deployment {
    pub lines: Vec<Line>,
    /// The workload's.
    pub name: Option<String>,
    pub is_empty: bool,
}

pub(super) async fn find(survey: &Survey) -> Result<Deployment, Error> {
    let mut apply = Vec::new();
    let mut objects = Vec::new();
    let mut doubts = Vec::new();
    if let Some(package) = package(survey, &mut doubts) {
        objects = read(package).await?;
        apply.push(package.to_owned());
    }
    if workload(&objects).is_none()
        && let Some((folder, rendered)) = fullest_kustomization(survey).await
    {
        objects = rendered;
        apply = vec![folder.to_owned()];
        doubts = vec!["A guess: the largest kustomization that has a workload.".into()];
    }
    if !objects.iter().any(|object| object.kind() == CRD) {
        let (paths, crds) = loose_crds(survey).await;
        objects.extend(crds);
        apply.extend(paths);
    }
    if apply.is_empty() && survey.has("pom.xml") {
        apply.push(
            if text_of("pom.xml").contains("quarkus") { QUARKUS_CRDS } else { FABRIC8_CRDS }.into(),
        );
        doubts.push("A guess: the build is expected to write the CRDs there.".into());
    }
    let is_empty = apply.is_empty();
    let mut lines = vec![match doubts.is_empty() {
        _ if is_empty => Line::missing(
            "apply",
            "No manifests were found. Give the CRDs, a kustomization or a chart.",
        ),
        true => Line::sure("apply", apply),
        false => Line::guessed("apply", apply, doubts.join(" ")),
    }];
    let workload = workload(&objects);
    let name = workload.as_ref().map(|(name, _)| name.clone());
    lines.extend(workload.map(|(_, line)| line));
    lines.push(samples(survey, &objects).await);
    Ok(Deployment { lines, name, is_empty })
}

async fn read(path: &str) -> Result<Vec<Value>, Error> {
    Ok(Manifests::read(&[path.into()], &Rendering::default()).await?.objects().cloned().collect())
}

/// The kustomization or the chart that installs the operator.
fn package<'a>(survey: &'a Survey, doubts: &mut Vec<String>) -> Option<&'a str> {
    if survey.ending_in(&YAML).any(|path| folder_of(path) == KUBEBUILDER_MANIFESTS) {
        return Some(KUBEBUILDER_MANIFESTS);
    }
    let charts = survey
        .ending_in(&["chart.yaml"])
        .filter(|path| path.rsplit('/').next() == Some("Chart.yaml"));
    let mut charts: Vec<_> = charts.filter(|path| !is_for_tests(path)).map(folder_of).collect();
    charts.sort_by_key(|chart| (chart.contains("crd"), unlikeness(chart)));
    let (chart, rest) = charts.split_first()?;
    doubts.extend(
        (!rest.is_empty()).then(|| format!("A guess. The other charts are {}.", rest.join(", "))),
    );
    Some(chart)
}

/// Those that are only a part of it, such as the manager's own, have fewer objects.
async fn fullest_kustomization(survey: &Survey) -> Option<(&str, Vec<Value>)> {
    let files = survey.ending_in(&["kustomization.yaml", "kustomization.yml"]);
    let mut fullest: Option<(&str, Vec<Value>)> = None;
    for folder in files.filter(|path| !is_for_tests(path)).map(folder_of).take(MOST_KUSTOMIZATIONS)
    {
        if let Ok(objects) = read(folder).await
            && workload(&objects).is_some()
            && fullest.as_ref().is_none_or(|(_, most)| objects.len() > most.len())
        {
            fullest = Some((folder, objects));
        }
    }
    fullest
}

/// The files of the first folder that has plain CRDs, or that folder if it has nothing else.
async fn loose_crds(survey: &Survey) -> (Vec<String>, Vec<Value>) {
    let mut paths: Vec<String> = Vec::new();
    let mut crds = Vec::new();
    for path in survey.ending_in(&YAML).filter(|path| !is_for_tests(path)) {
        if paths.first().is_none_or(|first| folder_of(first) == folder_of(path))
            && text_of(path).contains(CRD)
            && let Ok(objects) = read(path).await
            && objects.iter().any(|object| object.kind() == CRD)
        {
            paths.push(path.into());
            crds.extend(objects);
        }
    }
    let folder = paths.first().map(|first| folder_of(first).to_owned());
    let in_folder =
        survey.ending_in(&YAML).filter(|path| Some(folder_of(path)) == folder.as_deref());
    let is_whole = paths.len() > 1 && in_folder.count() == paths.len();
    (if is_whole { Vec::from_iter(folder) } else { paths }, crds)
}

/// Its name, and the line for `as`.
fn workload(objects: &[Value]) -> Option<(String, Line)> {
    let is_lasting = |object: &&Value| {
        template_pointer(object).is_some() && !matches!(object.kind(), "Job" | "CronJob" | "Pod")
    };
    let mut workloads: Vec<_> = objects.iter().filter(is_lasting).collect();
    workloads.sort_by_key(|workload| (unlikeness(workload.name()), workload.name().len()));
    let (chosen, rest) = workloads.split_first()?;
    let template = template_of(chosen);
    let containers = container_names(template);
    let mut name = short_title(chosen);
    let mut others: Vec<_> = rest.iter().map(|other| short_title(other)).collect();
    if containers.len() > 1 && default_container(template).is_none() {
        let container = containers.iter().min_by_key(|name| unlikeness(name))?;
        let passed_over = containers.iter().filter(|other| *other != container);
        others.extend(passed_over.map(|other| format!("{name}:{other}")));
        name = format!("{name}:{container}");
    }
    let line = Line::among("as", name, &others, |others| format!("There is also {others}."));
    Some((chosen.name().into(), line))
}

async fn samples(survey: &Survey, objects: &[Value]) -> Line {
    let crds = objects.iter().filter(|object| object.kind() == CRD);
    let kinds: BTreeSet<_> =
        crds.map(|crd| (crd.text("/spec/group"), crd.text("/spec/names/kind"))).collect();
    let is_work = |found: &[Value]| {
        found.iter().any(|object| kinds.contains(&(object.group(), object.kind())))
    };
    if read(KUBEBUILDER_SAMPLES).await.is_ok_and(|found| is_work(&found)) {
        return Line::sure("work", KUBEBUILDER_SAMPLES);
    }
    let mut paths: Vec<_> = survey.ending_in(&YAML).collect();
    paths.sort_by_key(|path| !["sample", "example"].iter().any(|word| path.contains(word)));
    for path in paths {
        let text = text_of(path);
        if kinds.iter().any(|(group, _)| text.contains(group))
            && read(path).await.is_ok_and(|found| {
                is_work(&found) && found.iter().all(|object| object.kind() != CRD)
            })
        {
            return Line::guessed(
                "work",
                path,
                "A guess: the first file that has one of the custom resources.",
            );
        }
    }
    Line::missing(
        "work",
        "No sample was found. Give a custom resource for the operator to act on, or only its traffic is judged.",
    )
}
