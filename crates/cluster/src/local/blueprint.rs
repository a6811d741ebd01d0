//! What each local cluster of a run is made from, and the order in which it is filled.

use std::collections::BTreeSet;

use brownout_base::Error;
use serde_json::Value;

use super::fixtures;
use crate::programs::{Programs, Release};
use crate::stand_in::{StandIn, WorkloadName};
use crate::webhooks::{issue_certificates, keep_own_webhooks};
use crate::{Admin, ApiError, Fields, Ledger, Manifests, node};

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
    /// The objects whose webhooks another container would serve.
    unserved: Vec<String>,
    /// The objects that the manifests give in several forms.
    repeated: Vec<String>,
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
        let repeated = manifests.keep_last_of_each(namespace);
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
            repeated,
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

    pub fn programs(&self) -> &Programs {
        &self.programs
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
        let mut installed =
            Installed { webhook_ports: self.webhook_ports.clone(), ..Installed::default() };
        let mut unknown_kinds = BTreeSet::new();
        let mut without_status = Vec::new();
        // Nothing answers the stand-in's webhooks yet, so they come after all that they might be asked about.
        let (webhooks, rest): (Vec<_>, Vec<_>) = self.manifests.0.iter().partition(|manifest| {
            self.stand_in.is_some() && manifest.object.kind().ends_with("WebhookConfiguration")
        });
        for manifest in rest {
            let object = &manifest.object;
            let has_status = fixtures::has_status(object);
            if !self.webhook_ports.is_empty() && fixtures::meets_webhook(object, &self.manifests) {
                without_status.extend(has_status.then(|| object.title()));
                installed.deferred.push(object.clone());
                continue;
            }
            match manifest.apply(&ledger).await {
                Err(ApiError::UnknownKind { kind, .. }) if self.stand_in.is_some() => {
                    unknown_kinds.insert(kind);
                    continue;
                }
                applied => applied.map_err(|error| manifest.refusal(error))?,
            };
            if has_status && let Err(error) = fixtures::set_status(client, object).await {
                without_status.push(format!("{} ({error})", object.title()));
            }
        }
        if let Some(stand_in) = &self.stand_in {
            stand_in.place(&self.secrets, client).await.map_err(|error| {
                Error::invalid(
                    format!("--as: the API server refused what its pod needs: {error}"),
                    "correct the workload's manifest",
                )
            })?;
        }
        for manifest in webhooks {
            manifest.apply(&ledger).await.map_err(|error| manifest.refusal(error))?;
        }
        let other_containers = self.stand_in.iter().flat_map(StandIn::other_containers);
        let notices = [
            ("skipped, since the cluster has no such kind", Vec::from_iter(unknown_kinds)),
            ("given more than once, and the last is applied", self.repeated.clone()),
            ("applied without their status", without_status),
            ("Helm hooks that do nothing, since no container runs", self.manifests.hook_titles()),
            ("webhooks left out, since another container would serve them", self.unserved.clone()),
            ("containers of its pod that do not run", other_containers.collect()),
        ];
        let notices = notices.into_iter().filter(|(_, names)| !names.is_empty());
        installed.notices =
            notices.map(|(what, names)| format!("{what}: {}", names.join(", "))).collect();
        if self.programs.lose_watch_list().await {
            installed.notices.push(format!(
                "WatchList is off, since {} is etcd {}; `brownout setup` fetches a current one",
                self.programs.etcd.display(),
                Release::of(&self.programs.etcd).await
            ));
        }
        Ok(installed)
    }
}

fn objects_of(manifests: &mut Manifests) -> impl Iterator<Item = &mut Value> {
    manifests.0.iter_mut().map(|manifest| &mut manifest.object)
}
