//! Finds the container that `--as` names, and makes the Pod that the subject counts as.

use std::fmt;
use std::str::FromStr;

use brownout_base::Error;
use brownout_profiles::suggest;
use serde::Serialize;
use serde_json::{Value, json};

use crate::workload::{default_container, template_pointer};
use crate::{Collection, Fields, node};

/// KIND/NAME[:CONTAINER]
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WorkloadName {
    kind: String,
    name: String,
    container: Option<String>,
}

impl FromStr for WorkloadName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (workload, container) = text
            .split_once(':')
            .map_or((text, None), |(workload, container)| (workload, Some(container)));
        match workload.split_once('/') {
            Some((kind, name)) if !kind.is_empty() && !name.is_empty() && container != Some("") => {
                Ok(Self {
                    kind: kind.to_ascii_lowercase(),
                    name: name.into(),
                    container: container.map(Into::into),
                })
            }
            _ => Err(format!(
                "`{text}` is not KIND/NAME[:CONTAINER]; write it like deployment/controller-manager"
            )),
        }
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)?;
        self.container.iter().try_for_each(|container| write!(f, ":{container}"))
    }
}

impl WorkloadName {
    /// KIND is read as kubectl reads it.
    fn is_kind_of(&self, object: &Value) -> bool {
        let kind = match self.kind.split('.').next().unwrap_or_default() {
            "deploy" => "deployment",
            "sts" => "statefulset",
            "ds" => "daemonset",
            "rs" => "replicaset",
            "po" => "pod",
            "cj" => "cronjob",
            kind => kind.strip_suffix('s').unwrap_or(kind),
        };
        object.kind().eq_ignore_ascii_case(kind)
    }
}

fn title(workload: &Value) -> String {
    format!("{}/{}", workload.kind().to_ascii_lowercase(), workload.name())
}

#[derive(Clone)]
pub struct StandIn {
    /// As its workload would have made it, and bound to the simulated node.
    pub(crate) pod: Value,
    pub(crate) container: String,
}

impl StandIn {
    /// Also keeps the workload from making pods of its own.
    pub(crate) fn select<'a>(
        wanted: &WorkloadName,
        objects: impl Iterator<Item = &'a mut Value>,
        namespace: &str,
    ) -> Result<Self, Error> {
        let wrong =
            |cause: String, hint: String| Error::invalid(format!("--as {wanted}: {cause}"), hint);
        let workloads: Vec<_> =
            objects.filter(|object| template_pointer(object).is_some()).collect();
        let all: Vec<_> = workloads.iter().map(|workload| title(workload)).collect();
        let (exact, suffixed): (Vec<_>, Vec<_>) = workloads
            .into_iter()
            .filter(|workload| {
                wanted.is_kind_of(workload) && workload.name().ends_with(&wanted.name)
            })
            .partition(|workload| workload.name() == wanted.name);
        let mut candidates = if exact.is_empty() { suffixed } else { exact };
        let workload = match candidates.as_mut_slice() {
            [only] => only,
            [] if all.is_empty() => {
                return Err(wrong(
                    "the manifests have no workload".into(),
                    "--apply those that deploy the operator, such as config/default".into(),
                ));
            }
            [] => {
                return Err(wrong(
                    "the manifests have no such workload".into(),
                    format!("name one of {}", all.join(", ")),
                ));
            }
            several => {
                let titles: Vec<_> = several.iter().map(|workload| title(workload)).collect();
                return Err(wrong(
                    format!("it could be {}", titles.join(" or ")),
                    "give the whole name, and apply only one of that name".into(),
                ));
            }
        };
        let template =
            template_pointer(workload).and_then(|at| workload.pointer(at)).unwrap_or(&Value::Null);
        let names: Vec<_> = template
            .items("/spec/containers")
            .iter()
            .map(|container| container.text("/name"))
            .collect();
        let container =
            match (wanted.container.as_deref().or(default_container(template)), names.as_slice()) {
                (_, []) => {
                    return Err(wrong("it has no container".into(), "correct the manifest".into()));
                }
                (Some(name), _) if names.contains(&name) => name,
                (Some(name), _) => {
                    return Err(wrong(
                        format!("it has no container named `{name}`"),
                        suggest(name, &names),
                    ));
                }
                (None, [only]) => only,
                (None, [first, ..]) => {
                    return Err(wrong(
                        format!("it has several containers: {}", names.join(", ")),
                        format!("name the operator's, as in --as {wanted}:{first}"),
                    ));
                }
            };
        let stand_in =
            Self { pod: pod_of(workload, template, namespace), container: container.into() };
        hold_back(workload);
        Ok(stand_in)
    }

    pub(crate) fn path(&self) -> String {
        Collection::new("v1", "pods", self.pod.namespace()).object(self.pod.name())
    }

    /// That of its container.
    pub(super) fn spec(&self) -> &Value {
        self.pod.named("/spec/containers", &self.container)
    }

    fn is_selected_by(&self, service: &Value) -> bool {
        let labels = &self.pod["metadata"]["labels"];
        let selector =
            service["spec"]["selector"].as_object().filter(|selector| !selector.is_empty());
        service.namespace() == self.pod.namespace()
            && selector
                .is_some_and(|selector| selector.iter().all(|(key, value)| labels[key] == *value))
    }

    /// A port of the pod's, by its number or its name.
    pub(crate) fn port(&self, port: &Value) -> Option<u16> {
        let named = |name| {
            let mut containers = self.pod.items("/spec/containers").iter();
            containers
                .find_map(|container| container.named("/ports", name)["containerPort"].as_u64())
        };
        port.as_u64().or_else(|| named(port.as_str()?))?.try_into().ok()
    }

    /// Where a port of a Service leads in the pod.
    pub(crate) fn port_behind(&self, service: &Value, port: u64) -> Option<u16> {
        let entry = service.items("/spec/ports").iter().find(|entry| entry["port"] == port)?;
        self.port(entry.get("targetPort").unwrap_or(&entry["port"]))
            .filter(|_| self.is_selected_by(service))
    }

    /// The pod's other containers, which do not run.
    pub(crate) fn other_containers(&self) -> Vec<String> {
        let all =
            self.pod.items("/spec/initContainers").iter().chain(self.pod.items("/spec/containers"));
        all.map(|container| container.text("/name"))
            .filter(|name| *name != self.container)
            .map(Into::into)
            .collect()
    }
}

fn pod_of(workload: &Value, template: &Value, namespace: &str) -> Value {
    let stem: String = workload.name().chars().take(54).collect();
    let name = match workload.kind() {
        "Pod" => workload.name().to_owned(),
        "StatefulSet" => format!("{}-0", workload.name()),
        _ => format!("{stem}-brownout"),
    };
    let mut spec = template["spec"].clone();
    spec["nodeName"] = node::NAME.into();
    let claims = workload.items("/spec/volumeClaimTemplates").iter();
    let claims = claims.map(|claim| json!({"name": claim.name(), "emptyDir": {}}));
    spec["volumes"] = spec.items("/volumes").iter().cloned().chain(claims).collect();
    // Otherwise the simulated node would finish it.
    spec["restartPolicy"] = "Always".into();
    let namespace = if workload.namespace().is_empty() { namespace } else { workload.namespace() };
    let given = &template["metadata"];
    let metadata = json!({"name": name, "namespace": namespace, "labels": given["labels"], "annotations": given["annotations"]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

fn hold_back(workload: &mut Value) {
    match workload.kind() {
        "Deployment" => workload["spec"]["paused"] = true.into(),
        "StatefulSet" | "ReplicaSet" => workload["spec"]["replicas"] = 0.into(),
        "Job" | "CronJob" => workload["spec"]["suspend"] = true.into(),
        // The stand-in takes its name.
        "Pod" => *workload = Value::Null,
        _ => {
            let no_node = json!({"brownout.example/stood-in": "true"});
            workload["spec"]["template"]["spec"]["nodeSelector"] = no_node;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(wanted: &str) -> Result<String, String> {
        let deployment = |name: &str, containers: &[&str]| {
            let containers: Vec<_> = containers.iter().map(|name| json!({"name": name})).collect();
            let spec = json!({"template": {"spec": {"containers": containers}}});
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
        };
        let mut objects =
            [deployment("a-manager", &["m"]), deployment("b-a-manager", &["m", "proxy"])];
        let found = StandIn::select(&wanted.parse()?, objects.iter_mut(), "ns")
            .map_err(|error| error.to_string())?;
        Ok(format!("{}:{}", found.path(), found.container))
    }

    #[test]
    fn a_whole_name_beats_a_suffix_and_the_rest_is_refused() {
        assert_eq!(
            select("Deploy/a-manager").unwrap(),
            "/api/v1/namespaces/ns/pods/a-manager-brownout:m"
        );
        assert!(
            select("deployments.apps/-a-manager:proxy")
                .unwrap()
                .ends_with("b-a-manager-brownout:proxy")
        );
        for (wanted, said) in [
            ("deployment/manager", "could be deployment/a-manager or deployment/b-a-manager"),
            ("statefulset/a-manager", "name one of deployment/a-manager, deployment/b-a-manager"),
            ("deployment/b-a-manager", "several containers: m, proxy"),
            ("deployment/a-manager:x", "no container named `x`"),
            ("manager", "is not KIND/NAME"),
        ] {
            assert!(select(wanted).unwrap_err().contains(said), "{wanted}");
        }
    }
}
