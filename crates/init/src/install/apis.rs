//! The CRDs that an install lacks: the operator's own, and those of other projects that it uses.

use std::collections::BTreeSet;

use brownout_cluster::{Fields, Rendering};
use brownout_spec::crds::{self, Definition, Definitions, Download};
use serde_json::Value;

use super::openshift::{self, CLUSTER_CONFIG};
use super::{Install, chart, plain, render};
use crate::part::{CRD, Origin, Part, is_built_in, is_crd};
use crate::survey::{
    Survey, folder_of, has_word, is_aside, is_for_tests, mentions_kind, objects_in,
};

/// What the operator uses of other projects' APIs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Apis {
    /// Those that the key `crds` names.
    pub borrowed: Vec<Value>,
    /// OpenShift's, for an operator that runs elsewhere too. Served, they would change how it acts.
    pub spare: Vec<Value>,
    /// All that vendor/ has. A library may read one that the operator's own code never names.
    pub vendored: Definitions,
    /// The names of the CRDs, borrowed or applied, that it is not the controller of.
    pub foreign: BTreeSet<String>,
}

/// The files that have CRDs and nothing else, likeliest first.
pub(super) struct LooseCrds {
    paths: Vec<String>,
    /// A folder that the build has yet to write them to.
    unbuilt: Option<String>,
}

impl LooseCrds {
    pub fn of(survey: &Survey, built: Option<&str>) -> Self {
        let entries = built.iter().filter_map(|folder| survey.path(folder).read_dir().ok());
        let names = entries.flatten().flatten().filter_map(|it| it.file_name().into_string().ok());
        let mut made = Vec::from_iter(names.map(|name| format!("{}/{name}", built.unwrap_or("."))));
        made.sort();
        let unbuilt = built.filter(|_| made.is_empty()).map(String::from);
        let mut paths = Vec::from_iter(plain::manifests(survey).map(String::from).chain(made));
        paths.retain(|path| {
            let text = survey.text(path);
            mentions_kind(&text, &[CRD]) && text.contains("plural")
        });
        paths.sort_by_key(|path| (is_for_tests(path), is_aside(path), !path.contains("crd")));
        Self { paths, unbuilt }
    }

    /// Those that `install` lacks, of the files whose text is `wanted`.
    fn add(&self, survey: &Survey, install: &mut Install, wanted: impl Fn(&str, &str) -> bool) {
        for path in &self.paths {
            let text = survey.text(path);
            let Some(objects) = wanted(path, &text).then(|| objects_in(&text)).flatten() else {
                continue;
            };
            let crds = Vec::from_iter(objects.iter().filter(|it| is_crd(it)).cloned());
            if crds.is_empty() && objects.iter().any(|it| it.kind() == CRD) {
                install.notes.push(format!(
                    "Passed over: {path}, since Kubernetes no longer takes v1beta1 CRDs."
                ));
            }
            let part = match crds.len() == objects.len() {
                true => Part::found(path, objects),
                false => Part::made("crds", format!("The CRDs of {path}."), crds),
            };
            if !part.objects.iter().all(plain::is_optional) && !part.overlaps(install.objects()) {
                install.parts.push(part);
            }
        }
    }
}

pub(super) async fn complete(
    survey: &Survey,
    install: &mut Install,
    loose: &LooseCrds,
    download: Download,
) {
    add_own(survey, install, loose).await;
    install.apis.vendored = crds::vendored(survey.root());
    let own = BTreeSet::from_iter(install.crds().map(|crd| crd.name().to_owned()));
    let mut used = granted(install);
    used.extend(vendored_and_used(survey, install));
    used.retain(|name| !own.contains(name));
    let is_native = survey.text("go.mod").contains("module github.com/openshift/")
        || install.objects().any(|it| it["metadata"].to_string().contains("release.openshift.io/"));
    let is_spare = |name: &str| !is_native && name.ends_with(".openshift.io");
    let is_in =
        |text: &str, name: &str| !is_spare(name) && text.contains(&format!("name: {name}\n"));
    loose.add(survey, install, |_, text| used.iter().any(|name| is_in(text, name)));
    used.retain(|name| install.crds().all(|crd| crd.name() != name));
    let found: Definitions = crds::find(survey.root(), &Vec::from_iter(used.clone()), download);
    used.retain(|name| is_native && !found.contains_key(name));
    install.parts.extend(openshift::stand_in_crds(survey, &used));
    let found = found.values().filter_map(read);
    (install.apis.spare, install.apis.borrowed) =
        found.filter(|crd| !plain::is_optional(crd)).partition(|crd| is_spare(crd.name()));
    let others = install.crds().chain(&install.apis.borrowed).chain(&install.apis.spare);
    let others = others.filter(|crd| !own.contains(crd.name()));
    let foreign = others.filter(|crd| !is_controlled(survey, install, crd));
    install.apis.foreign = foreign.map(|crd| crd.name().into()).collect();
    install.parts.extend(openshift::cluster_config(survey, install));
}

impl Apis {
    /// Returns whether vendor/ has it, and it was not borrowed yet.
    pub fn borrow(&mut self, name: &str) -> bool {
        let crd = self.vendored.remove(name).as_ref().and_then(read);
        let crd = crd.filter(|crd| !self.borrowed.contains(crd));
        crd.map(|crd| self.borrowed.push(crd)).is_some()
    }
}

fn read(definition: &Definition) -> Option<Value> {
    objects_in(&std::fs::read_to_string(&definition.path).ok()?)?.into_iter().next()
}

async fn add_own(survey: &Survey, install: &mut Install, loose: &LooseCrds) {
    let lacks = |install: &Install| install.crds().next().is_none();
    let folders = loose.paths.iter().filter(|path| !is_for_tests(path)).map(|it| folder_of(it));
    for folder in folders {
        if lacks(install) {
            loose.add(survey, install, |path, _| folder_of(path) == folder);
        }
    }
    install.notes.dedup();
    if lacks(install)
        && install.parts.first().is_some_and(|it| matches!(it.origin, Origin::Found(_)))
        && let Some((values, objects)) = chart::with_crds(survey, install).await
    {
        (install.values, install.parts[0].objects) = (values, objects);
    }
    let charts = survey.named("Chart.yaml").map(folder_of);
    for chart in charts.filter(|chart| has_word(chart, &["crd", "crds"]) && !is_aside(chart)) {
        if lacks(install)
            && let Ok(objects) = render(survey.path(chart), &Rendering::default()).await
        {
            install.parts.push(Part::found(chart, objects));
        }
    }
    if let Some(folder) = loose.unbuilt.as_ref().filter(|_| lacks(install)) {
        install.parts.push(Part::found(folder, Vec::new()));
        install.notes.push(format!("A guess: the build writes the CRDs to {folder}."));
    }
}

/// The CRDs that its roles name.
fn granted(install: &Install) -> BTreeSet<String> {
    let grants = install.grants().into_iter().filter(|(group, ..)| !is_built_in(group));
    let names = grants.map(|(group, resource, _)| {
        format!("{}.{group}", resource.split('/').next().unwrap_or_default())
    });
    names.filter(|name| !name.contains('*')).collect()
}

/// Where roles allow anything, the code shows what is used.
fn vendored_and_used(survey: &Survey, install: &Install) -> Vec<String> {
    let grants = install.grants();
    let is_admin = install.objects().any(|it| it.text("/roleRef/name") == "cluster-admin");
    let is_open = |name: &str| {
        let covers =
            |group: &str| group == "*" || name.split_once('.').is_some_and(|it| it.1 == group);
        is_admin
            || grants.is_empty()
            || grants.iter().any(|(group, resource, _)| *resource == "*" && covers(group))
    };
    let mut vendored = install.apis.vendored.clone();
    vendored.retain(|name, _| is_open(name));
    let sources = survey.ending_in(&[".go"]).filter(|it| !is_aside(it) && !vendored.is_empty());
    let code = String::from_iter(sources.map(|path| survey.text(path)));
    let is_used = |name: &str, kind: &str| {
        let package = name.split('.').nth(1).unwrap_or_default();
        let plural = name.split('.').next().unwrap_or_default();
        // A type, or the accessor of a client or an informer.
        let accessor = format!("{kind}{}", plural.get(kind.len()..).unwrap_or("s"));
        let accessors = [accessor, format!("{}ies", kind.trim_end_matches('y'))];
        code.contains(&format!("{package}v1.{kind}{{"))
            || accessors.iter().any(|it| code.contains(&format!("().{it}(")))
    };
    vendored.into_iter().filter(|(name, it)| is_used(name, &it.kind)).map(|it| it.0).collect()
}

/// The project is named after it.
fn is_controlled(survey: &Survey, install: &Install, crd: &Value) -> bool {
    let kind = crd.text("/spec/names/kind").to_lowercase();
    let name = survey.name.replace(['-', '_'], "");
    let is_named =
        name.trim_end_matches("operator").trim_end_matches("controller").ends_with(&kind);
    let status = format!("{}/status", crd.text("/spec/names/plural"));
    let group = crd.text("/spec/group");
    let grants = install.grants();
    let mut of_status = grants.iter().filter(|it| (it.0, it.1) == (group, &status));
    is_named && (group != CLUSTER_CONFIG || grants.iter().all(|it| it.0 != group))
        || group != CLUSTER_CONFIG && of_status.next().is_some() && survey.kinship(&kind) > 0
}
