//! Finds the container that `--as` names.

use std::fmt;
use std::str::FromStr;

use brownout_base::Error;
use brownout_profiles::Mistake;
use serde::Serialize;
use serde_json::Value;

use super::pod::{hold_back, pod_of};
use crate::workload::{choose_container, short_title, template_of, template_pointer};
use crate::{Collection, Fields};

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
    /// A whole name beats the end of one.
    fn find<'a>(
        &self,
        objects: impl Iterator<Item = &'a mut Value>,
    ) -> Result<&'a mut Value, Mistake> {
        let titles = |all: &[&mut Value]| Vec::from_iter(all.iter().map(|it| short_title(it)));
        let mut found: Vec<_> = objects.filter(|it| template_pointer(it).is_some()).collect();
        let all = titles(&found);
        found.retain(|it| self.is_kind_of(it) && it.name().ends_with(&self.name));
        if found.iter().any(|it| it.name() == self.name) {
            found.retain(|it| it.name() == self.name);
        }
        match found.len() {
            1 => Ok(found.remove(0)),
            0 if all.is_empty() => Err(Mistake::new(
                "the manifests have no workload",
                "--apply those that deploy the operator, such as config/default",
            )),
            0 => Err(Mistake::new(
                "the manifests have no such workload",
                format!("name one of {}", all.join(", ")),
            )),
            _ if found.iter().all(|it| it.name() == found[0].name()) => Err(Mistake::new(
                format!(
                    "it could be {}",
                    Vec::from_iter(found.iter().map(|it| it.title())).join(" or ")
                ),
                "apply only one of that name",
            )),
            _ => Err(Mistake::new(
                format!("it could be {}", titles(&found).join(" or ")),
                "give the whole name",
            )),
        }
    }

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
        let wrong = |mistake| Error::in_setting(format!("--as {wanted}"), &mistake);
        let workload = wanted.find(objects).map_err(wrong)?;
        let template = template_of(workload);
        let how_to_name = |first: &str| format!("name the operator's, as in --as {wanted}:{first}");
        let container =
            choose_container(template, wanted.container.as_deref(), how_to_name).map_err(wrong)?;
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

    pub(crate) fn port(&self, port: &Value) -> Option<u16> {
        crate::workload::pod_port(&self.pod, port)
    }

    /// Where a port of a Service leads in the pod, unless that is to another container.
    pub(crate) fn port_behind(&self, service: &Value, port: u64) -> Option<u16> {
        crate::workload::port_behind(service, port, &self.pod).filter(|it| self.may_serve(*it))
    }

    /// A container need not declare its ports, so one is its own unless only the others name it.
    fn may_serve(&self, port: u16) -> bool {
        let names_it = |container: &&Value| {
            let settings =
                ["ports", "command", "args", "env"].map(|key| container[key].to_string());
            settings
                .concat()
                .split(|it: char| !it.is_ascii_digit())
                .any(|it| it.parse() == Ok(port))
        };
        let naming = Vec::from_iter(self.pod.items("/spec/containers").iter().filter(names_it));
        naming.is_empty() || naming.iter().any(|it| it.text("/name") == self.container)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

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
    fn a_port_that_only_another_container_names_is_not_its_own() {
        let containers = json!([
            {"name": "own", "args": ["--metrics=:8080"]},
            {"name": "other", "args": ["--upstream=:8080"], "env": [{"name": "PORT", "value": "9443"}]},
        ]);
        let spec = json!({"template": {"spec": {"containers": containers}}});
        let mut objects = [
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}),
        ];
        let own =
            StandIn::select(&"deploy/a:own".parse().unwrap(), objects.iter_mut(), "ns").unwrap();
        assert_eq!([8080, 9443, 443].map(|port| own.may_serve(port)), [true, false, true]);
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
