//! What must exist before a kubelet starts a pod.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use crate::webhooks::{serving_secret, wants_authority};
use crate::{ApiError, Client, Collection, Fields};

const SECRET: &str = "Secret";
const CONFIG_MAP: &str = "ConfigMap";
/// OpenShift puts it in every namespace.
const SERVICE_AUTHORITY: &str = "openshift-service-ca.crt";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need<'a> {
    kind: &'static str,
    name: &'a str,
    key: Option<&'a str>,
}

impl fmt::Display for Need<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.iter().try_for_each(|key| write!(f, "the key {key} in "))?;
        write!(f, "the {} {}", self.kind, self.name)
    }
}

pub(super) async fn first_unmet<'a>(
    client: &Client,
    pod: &'a Value,
) -> Result<Option<Need<'a>>, ApiError> {
    for need in needs_of(pod) {
        let all = Collection::new("v1", &format!("{}s", need.kind.to_lowercase()), pod.namespace());
        let is_met =
            client.get(&all.object(need.name)).await?.is_some_and(|it| need.is_met_by(&it));
        if !is_met && !need.is_promised(client, pod.namespace()).await? {
            return Ok(Some(need));
        }
    }
    Ok(None)
}

fn needs_of(pod: &Value) -> BTreeSet<Need<'_>> {
    let whole = |kind, name| Need { kind, name, key: None };
    let mut needs = BTreeSet::from([whole("ServiceAccount", pod.text("/spec/serviceAccountName"))]);
    let mut references = Vec::new();
    for volume in pod.items("/spec/volumes") {
        needs.insert(whole(
            "PersistentVolumeClaim",
            volume.text("/persistentVolumeClaim/claimName"),
        ));
        for source in volume.items("/projected/sources").iter().chain([volume]) {
            references.extend([(SECRET, &source["secret"]), (CONFIG_MAP, &source["configMap"])]);
        }
    }
    for container in pod.items("/spec/initContainers").iter().chain(pod.items("/spec/containers")) {
        for all in container.items("/envFrom") {
            references.extend([(SECRET, &all["secretRef"]), (CONFIG_MAP, &all["configMapRef"])]);
        }
        for one in container.items("/env").iter().map(|variable| &variable["valueFrom"]) {
            references
                .extend([(SECRET, &one["secretKeyRef"]), (CONFIG_MAP, &one["configMapKeyRef"])]);
        }
    }
    for (kind, reference) in references.into_iter().filter(|(_, it)| it["optional"] != true) {
        let name = reference["secretName"].as_str().unwrap_or(reference.text("/name"));
        let keyed = reference.items("/items").iter().chain([reference]);
        needs.extend(keyed.map(|item| Need { kind, name, key: item["key"].as_str() }));
    }
    needs.retain(|need| !need.name.is_empty());
    needs
}

impl Need<'_> {
    fn is_met_by(&self, object: &Value) -> bool {
        let has =
            |key: &str| !object["data"][key].is_null() || !object["binaryData"][key].is_null();
        let is_filled_by_others =
            object["type"] == "kubernetes.io/service-account-token" || wants_authority(object);
        self.key.is_none_or(has) || is_filled_by_others
    }

    /// Whether something that does not run here would have made it. Waiting for that would hold up a sound operator.
    async fn is_promised(&self, client: &Client, namespace: &str) -> Result<bool, ApiError> {
        let any = async |api_version, plural, makes_it: &(dyn Fn(&Value) -> bool + Sync)| {
            let list = client.get(Collection::new(api_version, plural, namespace).path()).await?;
            Ok::<_, ApiError>(list.is_some_and(|list| list.items("/items").iter().any(makes_it)))
        };
        let name = self.name;
        let is_made_by = |job: &Value| is_made_by_job(name, job);
        Ok(match self.kind {
            SECRET => {
                any("v1", "services", &|service| serving_secret(service) == Some(name)).await?
                    || any("cert-manager.io/v1", "certificates", &|it| {
                        it["spec"]["secretName"] == name
                    })
                    .await?
                    || any("batch/v1", "jobs", &is_made_by).await?
            }
            CONFIG_MAP => name == SERVICE_AUTHORITY || any("batch/v1", "jobs", &is_made_by).await?,
            _ => false,
        })
    }
}

/// A Job finishes here without running. One that was told a name, and does not need that object, may be its maker.
fn is_made_by_job(name: &str, job: &Value) -> bool {
    let pod = &job["spec"]["template"];
    let containers = pod.items("/spec/initContainers").iter().chain(pod.items("/spec/containers"));
    let told = containers.flat_map(|container| {
        let values = container.items("/env").iter().map(|variable| &variable["value"]);
        container.items("/command").iter().chain(container.items("/args")).chain(values)
    });
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c);
    told.filter_map(Value::as_str).flat_map(|text| text.split(is_gap)).any(|word| word == name)
        && needs_of(pod).iter().all(|need| need.name != name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_needs_all_that_it_names_but_for_the_optional() {
        let pod = json!({"spec": {
            "serviceAccountName": "account",
            "volumes": [
                {"persistentVolumeClaim": {"claimName": "data"}},
                {"secret": {"secretName": "tls"}},
                {"secret": {"secretName": "spare", "optional": true}},
                {"projected": {"sources": [{"configMap": {"name": "files", "items": [{"key": "a"}]}}]}},
                {"emptyDir": {}},
            ],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "all"}}]}],
            "containers": [{"env": [{"value": "1"}, {"valueFrom": {"secretKeyRef": {"name": "db", "key": "user"}}}]}],
        }});
        let expected = [
            "the ConfigMap all",
            "the ConfigMap files",
            "the key a in the ConfigMap files",
            "the PersistentVolumeClaim data",
            "the key user in the Secret db",
            "the Secret tls",
            "the ServiceAccount account",
        ];
        assert_eq!(Vec::from_iter(needs_of(&pod).iter().map(Need::to_string)), expected);
    }

    #[test]
    fn a_key_must_be_there_unless_a_controller_would_add_it() {
        let need = Need { kind: SECRET, name: "s", key: Some("token") };
        let met = [
            json!({"data": {"token": ""}}),
            json!({"data": {"other": ""}}),
            json!({"type": "kubernetes.io/service-account-token"}),
        ];
        assert_eq!(met.map(|secret| need.is_met_by(&secret)), [true, false, true]);
    }

    #[test]
    fn a_job_may_have_made_what_it_was_told_of_and_does_not_need() {
        let container = json!({"args": ["--secret-name=certs", "db"], "envFrom": [{"secretRef": {"name": "db"}}]});
        let job = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        assert_eq!(
            ["certs", "cert", "db"].map(|it| is_made_by_job(it, &job)),
            [true, false, false]
        );
    }
}
