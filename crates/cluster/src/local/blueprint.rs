//! What each local cluster of a run is made from, and the order in which it is filled.

use std::collections::BTreeSet;

use brownout_base::Error;
use serde_json::{Value, json};

use crate::programs::Programs;
use crate::stand_in::{StandIn, WorkloadName, issue_certificates, keep_own_webhooks};
use crate::{Admin, ApiError, Fields, Ledger, Manifests, Patch, node};

const CERT_MANAGER: &str = "cert-manager.io";

pub struct Blueprint {
    pub(super) programs: Programs,
    pub(super) namespace: String,
    pub(super) stand_in: Option<StandIn>,
    /// No fault will be aimed at etcd, so the API server need not reach it through Brownout.
    pub spares_etcd: bool,
    manifests: Manifests,
    /// What cert-manager would have issued.
    secrets: Vec<Value>,
    /// Where the subject serves webhooks, in its pod.
    webhook_ports: BTreeSet<u16>,
    /// The objects whose webhooks another pod would serve.
    unserved: Vec<String>,
}

/// What is left to do or to say once a cluster has been filled.
#[derive(Default)]
pub struct Installed {
    /// Where the subject serves webhooks, in its pod.
    pub webhook_ports: BTreeSet<u16>,
    /// Custom resources that wait for those webhooks.
    pub deferred: Vec<Value>,
    /// What differs from a real cluster.
    pub notices: Vec<String>,
}

impl Blueprint {
    pub fn new(
        mut manifests: Manifests,
        namespace: Option<&str>,
        stand_in: Option<&WorkloadName>,
        with_controllers: bool,
    ) -> Result<Self, Error> {
        let namespace = namespace.unwrap_or("default");
        let select = |wanted| StandIn::select(wanted, objects_of(&mut manifests), namespace);
        let mut blueprint = Self {
            stand_in: stand_in.map(select).transpose()?,
            programs: Programs::find(with_controllers)?,
            namespace: namespace.into(),
            spares_etcd: false,
            manifests,
            secrets: Vec::new(),
            webhook_ports: BTreeSet::new(),
            unserved: Vec::new(),
        };
        if let Some(stand_in) = blueprint.stand_in.clone() {
            blueprint.lead_webhooks_to(&stand_in)?;
        }
        Ok(blueprint)
    }

    fn lead_webhooks_to(&mut self, stand_in: &StandIn) -> Result<(), Error> {
        // Manifests that bring cert-manager do not expect it of others.
        if !self.manifests.defines(CERT_MANAGER) {
            self.secrets = issue_certificates(objects_of(&mut self.manifests), &self.namespace)
                .map_err(|cause| Error::invalid(cause, "correct the Certificate's dnsNames"))?;
        }
        let in_namespace = |mut service: Value| {
            if service.namespace().is_empty() {
                service["metadata"]["namespace"] = self.namespace.as_str().into();
            }
            service
        };
        let services = self.manifests.objects().filter(|object| object.kind() == "Service");
        let services: Vec<_> = services.cloned().map(in_namespace).collect();
        for object in objects_of(&mut self.manifests) {
            let title = format!("{} {}", object.kind(), object.name());
            let has_foreign = keep_own_webhooks(object, |namespace, name, port| {
                let service =
                    services.iter().find(|it| it.namespace() == namespace && it.name() == name);
                let port = service.and_then(|service| stand_in.port_behind(service, port));
                self.webhook_ports.extend(port);
                port.is_some()
            });
            self.unserved.extend(has_foreign.then_some(title));
        }
        self.manifests.0.retain(|manifest| !manifest.object.is_null());
        Ok(())
    }

    pub fn manifests(&self) -> &Manifests {
        &self.manifests
    }

    pub fn stand_in(&self) -> Option<&StandIn> {
        self.stand_in.as_ref()
    }

    pub(super) fn has_node(&self) -> bool {
        self.stand_in.is_some() || self.programs.controller_manager.is_some()
    }

    pub(super) async fn install(&self, client: &Admin) -> Result<Installed, Error> {
        if self.has_node() {
            node::register(client).await?;
        }
        if self.programs.controller_manager.is_some() {
            node::offer_storage(client).await?;
        }
        let ledger = Ledger::of_throwaway(client.clone());
        let Some(stand_in) = &self.stand_in else {
            return self.manifests.apply(&ledger).await.map(|()| Installed::default());
        };
        let mut installed =
            Installed { webhook_ports: self.webhook_ports.clone(), ..Installed::default() };
        let mut unknown_kinds = BTreeSet::new();
        // Nothing answers the webhooks yet, so they come after all that they might be asked about.
        let (webhooks, rest): (Vec<_>, Vec<_>) = self
            .manifests
            .0
            .iter()
            .partition(|manifest| manifest.object.kind().ends_with("WebhookConfiguration"));
        for manifest in rest {
            if !self.webhook_ports.is_empty() && self.manifests.defines(manifest.object.group()) {
                installed.deferred.push(manifest.object.clone());
                continue;
            }
            match manifest.apply(&ledger).await {
                Err(ApiError::UnknownKind { kind, .. }) => _ = unknown_kinds.insert(kind),
                applied => applied.map_err(|error| manifest.refusal(error))?,
            }
        }
        self.place_pod(stand_in, client).await.map_err(|error| {
            Error::invalid(
                format!("--as: the API server refused what its pod needs: {error}"),
                "correct the workload's manifest",
            )
        })?;
        for manifest in webhooks {
            manifest.apply(&ledger).await.map_err(|error| manifest.refusal(error))?;
        }
        let notices = [
            ("skipped, since the cluster has no such kind", Vec::from_iter(unknown_kinds)),
            ("webhooks left out, since another pod would serve them", self.unserved.clone()),
            ("containers of its pod that do not run", stand_in.other_containers()),
        ];
        let notices = notices.into_iter().filter(|(_, names)| !names.is_empty());
        installed.notices =
            notices.map(|(what, names)| format!("{what}: {}", names.join(", "))).collect();
        Ok(installed)
    }

    async fn place_pod(&self, stand_in: &StandIn, client: &Admin) -> Result<(), ApiError> {
        let metadata = json!({"name": "default", "namespace": stand_in.pod.namespace()});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        for object in self.secrets.iter().chain([&account]) {
            client.apply(object).await?;
        }
        let pods = client.collection_of(&stand_in.pod).await?;
        let status =
            json!({"status": node::running(&client.post(pods.path(), &stand_in.pod).await?)});
        client
            .patch(&format!("{}/status", stand_in.path()), Patch::StrategicMerge, &status)
            .await
            .map(drop)
    }
}

fn objects_of(manifests: &mut Manifests) -> impl Iterator<Item = &mut Value> {
    manifests.0.iter_mut().map(|manifest| &mut manifest.object)
}
