//! Objects for `apply` or `work`, and the file that they are in or will be written to.

use brownout_cluster::Fields;
use serde_json::Value;

use crate::survey::{Survey, objects_in};

pub(crate) const CRD: &str = "CustomResourceDefinition";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    pub origin: Origin,
    pub objects: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    /// A file, a folder, a chart or a kustomization of the repository's.
    Found(String),
    /// `init` writes it. `about` is a sentence for its first line.
    Made { stem: String, about: String },
}

impl Part {
    pub fn found(path: &str, objects: Vec<Value>) -> Self {
        Self { origin: Origin::Found(path.into()), objects }
    }

    pub fn made(stem: &str, about: impl Into<String>, objects: Vec<Value>) -> Self {
        Self { origin: Origin::Made { stem: stem.into(), about: about.into() }, objects }
    }

    pub fn read(survey: &Survey, path: &str) -> Option<Self> {
        Some(Self::found(path, objects_in(&survey.text(path))?))
    }

    /// For people.
    pub fn title(&self) -> String {
        match &self.origin {
            Origin::Found(path) => path.clone(),
            Origin::Made { stem, .. } => format!("the {stem} that init made"),
        }
    }

    /// Whether it has one of these objects too.
    pub fn overlaps<'a>(&self, mut others: impl Iterator<Item = &'a Value>) -> bool {
        others.any(|other| self.objects.iter().any(|own| is_same(own, other)))
    }
}

pub(crate) fn is_same(one: &Value, other: &Value) -> bool {
    (one.kind(), one.name(), one.namespace()) == (other.kind(), other.name(), other.namespace())
}

/// Kubernetes has not taken the older form since 1.22.
pub(crate) fn is_crd(object: &Value) -> bool {
    object.kind() == CRD && object.text("/apiVersion").ends_with("/v1")
}

pub(crate) fn is_instance(object: &Value, crd: &Value) -> bool {
    (object.group(), object.kind()) == (crd.text("/spec/group"), crd.text("/spec/names/kind"))
}

/// Whether every cluster serves its group.
pub(crate) fn is_built_in(group: &str) -> bool {
    const ADDED: [&str; 4] = ["gateway.networking.", "snapshot.", "metrics.", "autoscaling."];
    !group.contains('.')
        || group.ends_with(".k8s.io") && !ADDED.iter().any(|added| group.starts_with(added))
}

pub(crate) fn strings(list: &[Value]) -> Vec<String> {
    list.iter().map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into)).collect()
}
