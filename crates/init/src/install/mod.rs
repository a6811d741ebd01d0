//! Ranks the ways to install the operator: kustomizations, charts, folders of manifests and OLM bundles.

mod apis;
mod bundle;
mod chart;
mod openshift;
mod plain;
mod stopgaps;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use apis::Apis;
use brownout_cluster::{Fields, Manifests, Rendering};
use brownout_spec::crds::Download;
pub(crate) use chart::Values;
use serde_json::Value;
pub(crate) use workload::Workload;

use crate::part::{Origin, Part, is_crd};
use crate::survey::{Survey, folder_of, is_aside, is_for_tests, name_of, unlikeness};

const KUBEBUILDER: &str = "config/default";
const MOST_OF_A_FORM: usize = 10;
const MOST_KEPT: usize = 3;
/// A kustomization may wait for a remote base.
const RENDER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub(crate) struct Install {
    /// The path that it was found at.
    pub source: String,
    pub parts: Vec<Part>,
    pub values: Values,
    pub workload: Option<Workload>,
    pub apis: Apis,
    /// Sentences about what was changed or left out.
    pub notes: Vec<String>,
}

pub(crate) struct Installs {
    /// The likeliest comes first. There is always one, though it may be empty.
    pub ranked: Vec<Install>,
    /// A sentence for each that looked likelier than the first, and does not render.
    pub passed_over: Vec<String>,
}

/// From the most to the least likely to be complete and up to date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Kubebuilder,
    Chart,
    Kustomization,
    Plain,
    Bundle,
}

/// `values` are the user's own. `built_crds` is a folder that the build writes CRDs to.
pub(crate) async fn candidates(
    survey: &Survey,
    values: &[PathBuf],
    built_crds: Option<&str>,
    download: Download,
) -> Installs {
    let mut found = Vec::new();
    let mut failures = Vec::new();
    for (form, path) in places(survey) {
        // Rendering takes seconds, so two sound installs of a better form are enough.
        let is_sound = |(best, it): &&(Form, Install)| *best < form && it.flaws() == [false; 4];
        let sound = found.iter().filter(is_sound).count();
        if sound > 1 || sound > 0 && (is_aside(path) || is_piece(path)) {
            continue;
        }
        let install = match form {
            Form::Chart => chart::read(survey, path, values).await,
            Form::Plain => Ok(plain::read(survey, path)),
            Form::Bundle => Ok(bundle::read(survey, path)),
            _ => render(survey.path(path), &Rendering::default())
                .await
                .map(|objects| Install::of(path, vec![Part::found(path, objects)])),
        };
        match install {
            Ok(mut install) => {
                install.workload = Workload::among(survey, install.objects());
                found.push((form, install));
            }
            Err(cause) => failures.push(((is_aside(path), form), cause)),
        }
    }
    found.retain(|(_, install)| install.workload.is_some());
    found.sort_by_cached_key(|(form, install)| {
        let ignores_values = !values.is_empty() && *form != Form::Chart;
        let name = install.workload.as_ref().map_or("", |it| it.object.name());
        let is_helper = unlikeness(name) == 2;
        // A part of a kustomization has fewer kinds than the whole.
        let kinds = std::collections::BTreeSet::from_iter(install.objects().map(Fields::kind));
        let size = if *form == Form::Kustomization { kinds.len() } else { 0 };
        (ignores_values, is_helper, install.flaws(), *form, std::cmp::Reverse(size))
    });
    let best = found.first().map(|(form, install)| (is_aside(&install.source), *form));
    failures.retain(|(rank, _)| best.is_none_or(|best| *rank < best));
    let mut ranked = Vec::from_iter(found.into_iter().take(MOST_KEPT).map(|(_, it)| it));
    if ranked.is_empty() {
        ranked.push(Install::default());
    }
    let loose = apis::LooseCrds::of(survey, built_crds);
    for install in &mut ranked {
        apis::complete(survey, install, &loose, download).await;
        install.parts.extend(stopgaps::for_pod(install));
    }
    let passed_over =
        failures.into_iter().take(MOST_KEPT).map(|(_, it)| format!("Passed over: {it}"));
    Installs { ranked, passed_over: passed_over.collect() }
}

fn places(survey: &Survey) -> Vec<(Form, &str)> {
    let is_whole = |path: &&str| !survey.text(path).contains("kind: Component");
    let kustomizations = survey.ending_in(&["kustomization.yaml", "kustomization.yml"]);
    let kustomizations = Vec::from_iter(kustomizations.filter(is_whole).map(folder_of));
    let is_subchart =
        |folder: &&str| *folder != "." && survey.nearest(folder_of(folder), "Chart.yaml").is_some();
    let charts = survey.named("Chart.yaml").map(folder_of).filter(|it| !is_subchart(it));
    let (usual, others): (Vec<_>, _) =
        kustomizations.into_iter().partition(|folder| folder.ends_with(KUBEBUILDER));
    let forms = [
        (Form::Kubebuilder, usual),
        (Form::Chart, charts.collect()),
        (Form::Kustomization, others),
        (Form::Plain, plain::folders(survey)),
        (Form::Bundle, survey.ending_in(&["clusterserviceversion.yaml"]).collect()),
    ];
    let mut places = Vec::new();
    for (form, mut paths) in forms {
        paths.retain(|path| !is_for_tests(path));
        paths.sort_by_key(|path| (is_aside(path), is_piece(path), unlikeness(path)));
        places.extend(paths.into_iter().take(MOST_OF_A_FORM).map(|path| (form, path)));
    }
    places
}

fn is_piece(path: &str) -> bool {
    let pieces = ["crd", "crds", "rbac", "samples", "scorecard", "certmanager", "components"];
    pieces.contains(&name_of(path)) || path.contains("/components/")
}

/// The error is a sentence that names the path.
async fn render(path: PathBuf, rendering: &Rendering) -> Result<Vec<Value>, String> {
    let paths = [path];
    match tokio::time::timeout(RENDER_TIMEOUT, Manifests::read(&paths, rendering)).await {
        Ok(Ok(manifests)) => Ok(manifests.objects().cloned().collect()),
        Ok(Err(error)) => Err(error.cause().into()),
        Err(_) => Err(format!("{} takes over a minute to render", paths[0].display())),
    }
}

impl Install {
    fn of(source: &str, parts: Vec<Part>) -> Self {
        Self { source: source.into(), parts, ..Self::default() }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.parts.iter().flat_map(|part| &part.objects)
    }

    pub fn crds(&self) -> impl Iterator<Item = &Value> {
        self.objects().filter(|object| is_crd(object))
    }

    /// The worst comes first.
    fn flaws(&self) -> [bool; 4] {
        let is_kin_or_named = |it: &Workload| it.is_kin || unlikeness(it.object.name()) == 0;
        [
            !self.workload.as_ref().is_some_and(is_kin_or_named),
            !self.objects().any(|object| object.kind().ends_with("RoleBinding")),
            is_aside(&self.source),
            self.parts.iter().any(|part| matches!(part.origin, Origin::Made { .. })),
        ]
    }

    /// Each resource that its roles name, as a group, a resource and the verbs.
    pub fn grants(&self) -> Vec<(&str, &str, Vec<&str>)> {
        fn texts<'a>(rule: &'a Value, pointer: &str) -> Vec<&'a str> {
            rule.items(pointer).iter().filter_map(Value::as_str).collect()
        }
        let is_bound = |role: &&Value| {
            role.kind().ends_with("Role")
                && self.objects().any(|binding| binding.text("/roleRef/name") == role.name())
        };
        let mut grants = Vec::new();
        for rule in self.objects().filter(is_bound).flat_map(|role| role.items("/rules")) {
            for group in texts(rule, "/apiGroups") {
                let resources = texts(rule, "/resources").into_iter();
                grants.extend(resources.map(|it| (group, it, texts(rule, "/verbs"))));
            }
        }
        grants
    }

    /// Whether its roles let it write nothing but its signs of life, so that its work must lie elsewhere.
    pub fn only_reads(&self) -> bool {
        const INCIDENTAL: [&str; 4] = ["events", "leases", "tokenreviews", "subjectaccessreviews"];
        let grants = self.grants();
        let writes = |(_, resource, verbs): &(_, &str, Vec<&str>)| {
            !INCIDENTAL.contains(resource)
                && verbs.iter().any(|verb| !["get", "list", "watch"].contains(verb))
        };
        // It may be bound to a role of the cluster's own, such as `edit`.
        let is_unknown = |binding: &Value| {
            let role = binding.text("/roleRef/name");
            !role.is_empty()
                && self.objects().all(|it| !it.kind().ends_with("Role") || it.name() != role)
        };
        !grants.is_empty() && !grants.iter().any(writes) && !self.objects().any(is_unknown)
    }
}
