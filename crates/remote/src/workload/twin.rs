//! A copy of the user's workload with the sidecar, which runs while the original is paused.

use brownout_base::Error;
use brownout_cluster::{Client, Collection, Fields, RUN_LABEL, TWIN_LABEL};
use brownout_inject::{InjectSpec, wire_template};
use serde_json::{Value, json};

use super::path::WorkloadPath;

/// A StatefulSet's name can have 52 characters.
const STEM_LENGTH: usize = 34;

pub(super) struct Twin {
    pub path: WorkloadPath,
    pub manifest: Value,
    /// That of its pods.
    pub selector: String,
}

impl Twin {
    /// Its pods keep their labels, so that Services lead to them. It has none of the original's
    /// own labels and annotations, by which Argo CD, Helm or OLM would take it for theirs.
    pub fn of(
        path: &WorkloadPath,
        original: &Value,
        sidecar: &InjectSpec,
        run: &str,
    ) -> Result<Self, Error> {
        let mut template = original["spec"]["template"].clone();
        wire_template(&path.to_string(), &mut template, sidecar)?;
        template["metadata"]["labels"][RUN_LABEL] = run.into();
        let mut spec = json!({"selector": {"matchLabels": {RUN_LABEL: run}}, "template": template});
        if original.kind() == "StatefulSet" {
            spec["serviceName"] = original["spec"]["serviceName"].clone();
        }
        let stem: String = path.name.chars().take(STEM_LENGTH).collect();
        let name = format!("{}-brownout-{run}", stem.trim_end_matches(['.', '-']));
        let metadata = json!({"name": name, "namespace": path.namespace, "labels": {TWIN_LABEL: original.uid()}});
        Ok(Self {
            path: WorkloadPath { name, ..path.clone() },
            manifest: json!({"apiVersion": "apps/v1", "kind": original.kind(), "metadata": metadata, "spec": spec}),
            selector: format!("{RUN_LABEL}={run}"),
        })
    }

    /// Gives it the claims of a StatefulSet's pod, counted from 0. It has no claim templates, so it can make or delete none.
    pub async fn mount_claims(
        &mut self,
        original: &Value,
        index: u8,
        client: &Client,
    ) -> Result<(), Error> {
        let ordinal =
            original["spec"]["ordinals"]["start"].as_u64().unwrap_or(0) + u64::from(index);
        let claims = Collection::new("v1", "persistentvolumeclaims", original.namespace());
        let pod = &mut self.manifest["spec"]["template"]["spec"];
        for template in original.items("/spec/volumeClaimTemplates") {
            let name = template.name();
            let claim = format!("{name}-{}-{ordinal}", original.name());
            let volume = match client.get(&claims.object(&claim)).await? {
                Some(_) => json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}),
                None => json!({"name": name, "emptyDir": {}}),
            };
            let others = pod.items("/volumes").iter().filter(|volume| volume["name"] != name);
            pod["volumes"] = others.cloned().chain([volume]).collect();
        }
        Ok(())
    }
}
