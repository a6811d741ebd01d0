//! The stand-in's container as the API server has it, with its defaults filled in.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{Liveness, StandIn};
use crate::{Admin, ApiError, Collection, Fields};

/// Longer than any run.
const TOKEN_SECONDS: u64 = 30 * 24 * 3600;

/// Why a kubelet would not start the container.
#[derive(Debug, thiserror::Error)]
pub enum Shortfall {
    #[error("its pod needs {0}, which the manifests do not make")]
    Missing(String),
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot write its volumes: {0}")]
    Disk(#[from] std::io::Error),
}

#[derive(Clone)]
pub struct Container {
    pub(super) client: Admin,
    pub(super) stand_in: StandIn,
}

/// What a ConfigMap or a Secret holds, by key.
pub(super) type Data = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Store {
    ConfigMap,
    Secret,
}

impl Store {
    fn kind(self) -> &'static str {
        if self == Self::Secret { "Secret" } else { "ConfigMap" }
    }

    pub fn collection(self, namespace: &str) -> Collection {
        Collection::new(
            "v1",
            if self == Self::Secret { "secrets" } else { "configmaps" },
            namespace,
        )
    }

    pub fn missing_key(self, name: &str, key: &str) -> Shortfall {
        Shortfall::Missing(format!("the key `{key}` in the {} `{name}`", self.kind()))
    }
}

impl Container {
    pub async fn find(client: &Admin, stand_in: &StandIn) -> Result<Self, Shortfall> {
        let pod = client.get(&stand_in.path()).await?.unwrap_or_else(|| stand_in.pod.clone());
        Ok(Self { client: client.clone(), stand_in: StandIn { pod, ..stand_in.clone() } })
    }

    pub(super) fn spec(&self) -> &Value {
        self.stand_in.spec()
    }

    pub(super) fn pod(&self) -> &Value {
        &self.stand_in.pod
    }

    pub fn hostname(&self) -> &str {
        self.pod()["spec"]["hostname"].as_str().unwrap_or(self.pod().name())
    }

    pub fn namespace(&self) -> &str {
        self.pod().namespace()
    }

    pub fn liveness(&self) -> Liveness {
        Liveness::of(&self.stand_in)
    }

    fn account(&self) -> &str {
        self.pod()["spec"]["serviceAccountName"].as_str().unwrap_or("default")
    }

    /// Of its ServiceAccount. With no audience, it is for the API server.
    pub async fn token(&self, audience: Option<&str>) -> Result<String, Shortfall> {
        let account =
            Collection::new("v1", "serviceaccounts", self.namespace()).object(self.account());
        let spec = json!({"audiences": audience.as_slice(), "expirationSeconds": TOKEN_SECONDS});
        match self.client.post(&format!("{account}/token"), &json!({"spec": spec})).await {
            Err(error) if error.code() == Some(404) => {
                Err(Shortfall::Missing(format!("the ServiceAccount `{}`", self.account())))
            }
            granted => Ok(granted?.text("/status/token").into()),
        }
    }

    /// `reference` may say that it is `optional`, and then there may be none.
    pub(super) async fn read(
        &self,
        store: Store,
        name: &str,
        reference: &Value,
    ) -> Result<Option<Data>, Shortfall> {
        let Some(object) =
            self.client.get(&store.collection(self.namespace()).object(name)).await?
        else {
            let missing =
                Shortfall::Missing(format!("the {} `{}/{name}`", store.kind(), self.namespace()));
            return if reference["optional"] == true { Ok(None) } else { Err(missing) };
        };
        let mut data = Data::new();
        for (field, is_encoded) in [("data", store == Store::Secret), ("binaryData", true)] {
            for (key, value) in object[field].as_object().into_iter().flatten() {
                let text = value.as_str().unwrap_or_default();
                let bytes = if is_encoded {
                    BASE64_STANDARD.decode(text).unwrap_or_default()
                } else {
                    text.into()
                };
                data.insert(key.clone(), bytes);
            }
        }
        Ok(Some(data))
    }

    /// The downward API: what `source` names with `fieldRef` or `resourceFieldRef`.
    pub(super) fn downward(&self, source: &Value) -> Result<String, Shortfall> {
        let metadata = &self.pod()["metadata"];
        let field = source.text("/fieldRef/fieldPath");
        let subscript = field
            .strip_prefix("metadata.")
            .and_then(|rest| rest.strip_suffix("']")?.split_once("['"));
        Ok(match (field, subscript) {
            ("", _) => return self.resource(&source["resourceFieldRef"]),
            (_, Some((map, key))) => metadata[map][key].as_str().unwrap_or_default().into(),
            ("metadata.labels" | "metadata.annotations", _) => {
                let entries =
                    metadata[&field["metadata.".len()..]].as_object().into_iter().flatten();
                entries.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("\n")
            }
            // The subject may listen there, and it has no other address.
            ("status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs", _) => {
                "127.0.0.1".into()
            }
            ("spec.serviceAccountName", _) => self.account().into(),
            _ => self.pod().text(&format!("/{}", field.replace('.', "/"))).into(),
        })
    }

    fn resource(&self, reference: &Value) -> Result<String, Shortfall> {
        let resource = reference.text("/resource");
        let (bound, name) = resource.split_once('.').unwrap_or_default();
        let container = match reference.text("/containerName") {
            "" => self.spec(),
            other => self.pod().named("/spec/containers", other),
        };
        let of_node = match (bound, name) {
            ("limits", "cpu") => crate::node::CPU,
            ("limits", _) => crate::node::MEMORY,
            _ => "0",
        };
        let amount = container["resources"][bound][name].as_str().unwrap_or(of_node);
        let divisor =
            quantity(reference.text("/divisor")).filter(|divisor| *divisor > 0.0).unwrap_or(1.0);
        let amount = quantity(amount).filter(|_| !resource.is_empty()).ok_or_else(|| {
            Shortfall::Unsupported(
                "its container takes a value from a source that --as cannot give".into(),
            )
        })?;
        // The tolerance keeps 200m / 1m at 200.
        Ok(format!("{}", (amount / divisor - 1e-9).ceil().abs()))
    }
}

fn quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |suffix: &str| {
        ["K", "M", "G", "T", "P", "E"].iter().position(|unit| unit.eq_ignore_ascii_case(suffix))
    };
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        suffix => match suffix.strip_suffix('i') {
            Some(binary) => 1024f64.powi(power(binary)? as i32 + 1),
            None => 1000f64.powi(power(suffix)? as i32 + 1),
        },
    };
    Some(number.parse::<f64>().ok()? * factor)
}

#[test]
fn quantities_are_read_as_kubernetes_writes_them() {
    let read = ["250m", "2", "1k", "500Mi", "1e3", "1Xi", ""].map(quantity);
    assert_eq!(
        read,
        [Some(0.25), Some(2.0), Some(1e3), Some(524_288_000.0), Some(1e3), None, None]
    );
}
