//! The name of a workload: NS/KIND/NAME.

use std::fmt;
use std::str::FromStr;

use brownout_cluster::Collection;

const KINDS: [(&str, &str); 3] =
    [("deployment", "deploy"), ("statefulset", "sts"), ("daemonset", "ds")];

#[derive(Clone, Debug)]
pub struct WorkloadPath {
    pub(super) namespace: String,
    pub(super) kind: &'static str,
    pub(super) name: String,
}

impl FromStr for WorkloadPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let steps: Vec<_> = text.split('/').collect();
        let [namespace, kind, name] = steps[..] else {
            return Err("write it as NS/KIND/NAME, such as operators/deployment/manager");
        };
        let given = kind.to_ascii_lowercase();
        let given = given.trim_end_matches(".apps");
        let known = KINDS
            .iter()
            .find(|(long, short)| given.trim_end_matches('s') == *long || given == *short);
        let (kind, _) = known.ok_or("its kind must be deployment, statefulset or daemonset")?;
        if namespace.is_empty() || name.is_empty() {
            return Err("give both its namespace and its name");
        }
        Ok(Self { namespace: namespace.into(), kind, name: name.into() })
    }
}

impl fmt::Display for WorkloadPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind, self.name)
    }
}

impl WorkloadPath {
    /// Its path in the API.
    pub fn url(&self) -> String {
        Collection::new("apps/v1", &format!("{}s", self.kind), &self.namespace).object(&self.name)
    }

    pub(super) fn pods(&self) -> Collection {
        Collection::new("v1", "pods", &self.namespace)
    }

    /// Whether that is the workload, or one of its ReplicaSets.
    pub(super) fn is_named_by(&self, kind: &str, name: &str) -> bool {
        match (kind, self.kind) {
            ("ReplicaSet", "deployment") => {
                name.rsplit_once('-').is_some_and(|(stem, _)| stem == self.name)
            }
            (_, own) => kind.eq_ignore_ascii_case(own) && name == self.name,
        }
    }
}
