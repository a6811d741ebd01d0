//! Which workload of some manifests is the operator, and which of its containers.

use brownout_cluster::Fields;
use brownout_cluster::workload::{default_container, short_title, template_of, template_pointer};
use serde_json::Value;

use crate::survey::{Survey, unlikeness};

pub(super) const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub object: Value,
    pub container: Value,
    /// As `as` takes it.
    pub title: String,
    /// The titles of those that were passed over.
    pub others: Vec<String>,
    /// Its name or its image is named after the project.
    pub is_kin: bool,
}

impl Workload {
    pub(super) fn among<'a>(
        survey: &Survey,
        objects: impl Iterator<Item = &'a Value>,
    ) -> Option<Self> {
        let kinship = |it: &Value| survey.kinship(&format!("{} {}", it["name"], it["image"]));
        let is_kin = |object: &Value| {
            let mut containers = template_of(object).items("/spec/containers").iter();
            survey.kinship(object.name()) > 0 || containers.any(|it| kinship(it) > 0)
        };
        // A workload with no account of its own can do nothing in a cluster.
        let is_likely = |object: &&Value| {
            let pod = &template_of(object)["spec"];
            let has_account =
                ["serviceAccountName", "serviceAccount"].iter().any(|it| pod[it].is_string());
            KINDS.contains(&object.kind())
                && template_pointer(object).is_some()
                && (has_account || unlikeness(object.name()) == 0)
        };
        let mut workloads = Vec::from_iter(objects.filter(is_likely));
        workloads.sort_by_key(|it| (unlikeness(it.name()), !is_kin(it), it.name().len()));
        let (&object, rest) = workloads.split_first()?;
        let template = template_of(object);
        let containers = template.items("/spec/containers");
        let default = default_container(template);
        let container = containers.iter().min_by_key(|it| {
            let name = it.text("/name");
            (Some(name) != default, unlikeness(name), kinship(it) == 0)
        })?;
        let mut title = short_title(object);
        if containers.len() > 1 && default.is_none() {
            title = format!("{title}:{}", container.text("/name"));
        }
        Some(Self {
            is_kin: is_kin(object),
            object: object.clone(),
            container: container.clone(),
            title,
            others: rest.iter().map(|other| short_title(other)).collect(),
        })
    }

    pub fn pod(&self) -> &Value {
        &template_of(&self.object)["spec"]
    }
}
