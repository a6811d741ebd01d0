//! Puts a draft's objects before a real API server, with no subject, and drops what it refuses.

use brownout_base::Error;
use brownout_cluster::{ApiError, Blueprint, Fields, Ledger, LocalCluster, Manifests, Rendering};
use brownout_net::Network;
use brownout_profiles::document::to_yaml;
use brownout_server::Server;
use serde_json::Value;
use tokio::runtime::Handle;

use crate::draft::Draft;
use crate::part::{Part, is_crd};

const MOST_REMARKS: usize = 5;

/// The inner error says why the install is of no use.
pub(super) async fn screen(
    draft: &mut Draft,
    traffic: Handle,
) -> Result<Result<(), String>, Error> {
    let mut blueprint = Blueprint::new(Manifests::default(), None, None, false)?;
    blueprint.spares_etcd = true;
    let server = Server::start(traffic, None)?;
    let cluster = LocalCluster::start(&blueprint, &server, &Network::default()).await?;
    let ledger = Ledger::of_throwaway(cluster.admin().await?);
    let ledger = ledger.in_namespace(draft.namespace.as_deref());
    let installed = install(draft, &ledger).await;
    if installed.is_ok() {
        sift_samples(draft, &ledger).await;
    }
    cluster.stop(&server).await;
    Ok(installed)
}

async fn install(draft: &mut Draft, ledger: &Ledger) -> Result<(), String> {
    let install = &draft.install;
    // As manifests, they are waited for until they are served.
    let crds = Vec::from_iter(install.apis.borrowed.iter().chain(install.crds()).map(to_yaml));
    if !crds.is_empty() {
        let rendering = Rendering { stdin: Some(crds.join("---\n")), ..Rendering::default() };
        let applied =
            async { Manifests::read(&["-".into()], &rendering).await?.apply(ledger).await };
        applied.await.map_err(|error| error.cause().to_owned())?;
    }
    for part in std::mem::take(&mut draft.install.parts) {
        let workload = draft.install.workload.as_ref().map(|workload| &workload.object);
        let is_vital = part.objects.iter().any(|it| Some(it) == workload || is_crd(it));
        match refusal_of(&part, ledger).await {
            Some(refusal) if is_vital => return Err(refusal),
            Some(refusal) => draft.remark("apply", format!("Passed over: {refusal}")),
            None => draft.install.parts.push(part),
        }
    }
    Ok(())
}

async fn refusal_of(part: &Part, ledger: &Ledger) -> Option<String> {
    // Nothing would answer a webhook, or serve an API.
    let needs_pod =
        |it: &Value| it.kind().ends_with("WebhookConfiguration") || it.kind() == "APIService";
    for object in part.objects.iter().filter(|it| !is_crd(it) && !needs_pod(it)) {
        if let Err(error @ ApiError::Refused { .. }) = ledger.apply(object).await
            && !error.is_passing()
        {
            return Some(refusal(part, object, &error));
        }
    }
    None
}

async fn sift_samples(draft: &mut Draft, ledger: &Ledger) {
    let has_defaults =
        draft.install.objects().any(|it| it.kind() == "MutatingWebhookConfiguration");
    let mut refusals = Vec::new();
    for samples in draft.samples.custom.iter_mut().chain(&mut draft.samples.built_in) {
        let mut refused = Vec::new();
        for sample in std::mem::take(samples) {
            match refusal_of_sample(&sample.part, ledger).await {
                None => samples.push(sample),
                Some(refusal) => {
                    // Only those that would have been chosen are worth a word.
                    refusals.extend(samples.is_empty().then_some(refusal));
                    refused.push(sample);
                }
            }
        }
        // The operator's webhook may fill in what they lack.
        if samples.is_empty() && has_defaults {
            *samples = refused;
        }
    }
    for refusal in refusals.into_iter().take(MOST_REMARKS) {
        draft.remark("work", format!("Passed over: {refusal}"));
    }
    draft.work = draft.samples.rounds().into_iter().next().unwrap_or_default();
}

/// It is applied as a run would apply it, since a dry run lacks its namespace and lets unknown fields pass.
async fn refusal_of_sample(part: &Part, ledger: &Ledger) -> Option<String> {
    for object in &part.objects {
        let mut object = object.clone();
        let given = object.clone();
        if let Some(fields) = object.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        match ledger.apply(&object).await {
            Err(error) if !error.is_passing() => return Some(refusal(part, &given, &error)),
            // A namespace that is being deleted takes no more samples.
            Ok(_) if object.kind() != "Namespace" => {
                _ = ledger.delete(&ledger.client().path_of(&object).await.ok()?).await;
            }
            _ => {}
        }
    }
    None
}

fn refusal(part: &Part, object: &Value, error: &ApiError) -> String {
    format!("the API server refuses the {} of {}: {error}", object.title(), part.title())
}
