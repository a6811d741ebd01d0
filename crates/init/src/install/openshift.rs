//! What every OpenShift cluster has, and its operators take for granted.

use std::collections::BTreeSet;

use brownout_cluster::Fields;
use regex::Regex;
use serde_json::{Value, json};

use super::{Install, chart};
use crate::part::{CRD, Part, is_instance};
use crate::smallest::smallest;
use crate::survey::Survey;

/// It describes the cluster, in one object of each kind.
pub(super) const CLUSTER_CONFIG: &str = "config.openshift.io";
const API_MODULE: &str = "vendor/github.com/openshift/api";
/// Each package of that module lists its kinds in this file. `go mod vendor` copies it, but not the CRDs.
const KINDS_FILE: &str = "zz_generated.featuregated-crd-manifests.yaml";
const FEATURE_FILES: [&str; 2] = ["features/features.go", "config/v1/feature_gates.go"];
/// What manifests have until a release is made of them.
const UNRELEASED: &str = "0.0.1-snapshot";

/// With no schema, for those of `names` whose kind is known.
pub(super) fn stand_in_crds(survey: &Survey, names: &BTreeSet<String>) -> Option<Part> {
    let stand_in = |name: &String| {
        let kind = vendored_kind(survey, name).or_else(|| monitoring_kind(name))?;
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let subresources =
            if kind["HasStatus"] == true { json!({"status": {}}) } else { json!({}) };
        Some(json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": CRD, "metadata": {"name": name},
            "spec": {
                "group": kind["GroupName"], "scope": kind["Scope"],
                "names": {"kind": kind["KindName"], "plural": kind["PluralName"]},
                "versions": [{
                    "name": kind["Version"], "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": schema}, "subresources": subresources,
                }],
            },
        }))
    };
    let crds = Vec::from_iter(names.iter().filter_map(stand_in));
    let about = "OpenShift has these. Their definitions are not at hand, so they have no schema.";
    (!crds.is_empty()).then(|| Part::made("stand-in-crds", about, crds))
}

fn vendored_kind(survey: &Survey, name: &str) -> Option<Value> {
    let package = name.strip_suffix(".openshift.io")?.split('.').nth(1)?;
    let kinds = ["v1", "v1beta1", "v1alpha1"].into_iter().filter_map(|version| {
        chart::document(&survey.text(&format!("{API_MODULE}/{package}/{version}/{KINDS_FILE}")))
    });
    kinds.filter_map(|kinds| kinds.get(name).cloned()).next()
}

/// Every OpenShift cluster runs Prometheus's operator.
fn monitoring_kind(name: &str) -> Option<Value> {
    let (plural, group) = name.split_once('.').filter(|(_, it)| *it == "monitoring.coreos.com")?;
    let mut kinds = ["ServiceMonitor", "PodMonitor", "PrometheusRule"].into_iter();
    let kind = kinds.find(|kind| plural.eq_ignore_ascii_case(&format!("{kind}s")))?;
    Some(
        json!({"GroupName": group, "Version": "v1", "KindName": kind, "PluralName": plural, "Scope": "Namespaced"}),
    )
}

pub(super) fn cluster_config(survey: &Survey, install: &Install) -> Option<Part> {
    let is_wanted = |crd: &&Value| {
        crd.text("/spec/group") == CLUSTER_CONFIG
            && crd.text("/spec/names/kind") != "ClusterOperator"
            && install.apis.foreign.contains(crd.name())
            && !install.objects().any(|object| is_instance(object, crd))
    };
    let instance = |crd: &Value| {
        let mut object = smallest(crd)?;
        let known = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        if let Some(Value::Object(mut status)) = usual_status(survey, install, object.kind()) {
            // An older schema lacks some fields.
            status
                .retain(|key, _| known.is_null() || known["status"]["properties"][key].is_object());
            if !status.is_empty() {
                object["status"] = status.into();
            }
        }
        Some(object)
    };
    let crds = install.apis.borrowed.iter().chain(install.crds());
    let objects = Vec::from_iter(crds.filter(is_wanted).filter_map(instance));
    let about = "The configuration of a plain cluster, on no cloud. Add what the operator reads.";
    (!objects.is_empty()).then(|| Part::made("cluster-config", about, objects))
}

/// As the installer leaves it.
fn usual_status(survey: &Survey, install: &Install, kind: &str) -> Option<Value> {
    let variables = install.workload.iter().flat_map(|it| it.container.items("/env"));
    let mut releases = variables
        .filter(|it| matches!(it.text("/name"), "RELEASE_VERSION" | "OPERATOR_IMAGE_VERSION"));
    let version = releases.find_map(|it| it["value"].as_str()).unwrap_or(UNRELEASED);
    let (image, then) = ("registry.invalid/release", "2020-01-01T00:00:00Z");
    Some(match kind {
        "ClusterVersion" => json!({
            "desired": {"version": version, "image": image},
            "history": [{
                "version": version, "image": image, "state": "Completed", "verified": false,
                "startedTime": then, "completionTime": then,
            }],
            "availableUpdates": [], "observedGeneration": 1, "versionHash": "",
        }),
        "FeatureGate" => {
            json!({"featureGates": [{"version": version, "disabled": features(survey)}]})
        }
        "Infrastructure" => json!({
            "infrastructureName": "example", "platform": "None", "platformStatus": {"type": "None"},
            "controlPlaneTopology": "HighlyAvailable", "infrastructureTopology": "HighlyAvailable",
        }),
        "Network" => json!({"serviceNetwork": ["10.0.0.0/24"]}),
        _ => return None,
    })
}

/// library-go panics at one that the cluster lists neither as on nor as off.
fn features(survey: &Survey) -> Vec<Value> {
    let declared =
        Regex::new(r#"(?:newFeatureGate|FeatureGateName)\("(\w+)"\)"#).expect("it is valid");
    let code = FEATURE_FILES.map(|file| survey.text(&format!("{API_MODULE}/{file}"))).concat();
    let names = BTreeSet::from_iter(declared.captures_iter(&code).map(|it| it[1].to_owned()));
    names.into_iter().map(|name| json!({"name": name})).collect()
}
