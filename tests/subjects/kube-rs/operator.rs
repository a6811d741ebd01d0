//! A small kube-rs operator: it reads its settings, then marks each ConfigMap as seen.
//!
//! `fragile` exits when that first call fails, as OpenShift's cluster-version-operator once did.
//! `sound` tries again. They differ in nothing else.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

const SEEN: &str = "brownout.example/seen";
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let retries = match std::env::args().nth(1).as_deref() {
        Some("fragile") => false,
        Some("sound") => true,
        _ => {
            eprintln!("usage: operator fragile|sound");
            return ExitCode::from(2);
        }
    };
    run(retries).await.map_or_else(
        |error| {
            eprintln!("fatal: cannot read the settings: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run(retries: bool) -> kube::Result<()> {
    let config_maps: Api<ConfigMap> = Api::default_namespaced(Client::try_default().await?);
    let mut pause = Duration::from_millis(250);
    while let Err(error) = config_maps.get_opt("operator-settings").await {
        if !retries {
            return Err(error);
        }
        eprintln!("cannot read the settings, trying again in {pause:?}");
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    eprintln!("watching ConfigMaps");
    let controller = Controller::new(config_maps.clone(), Default::default());
    controller
        .run(mark_seen, |_, _, _| Action::requeue(LONGEST_PAUSE), Arc::new(config_maps))
        .for_each(async |_| ())
        .await;
    Ok(())
}

async fn mark_seen(
    config_map: Arc<ConfigMap>,
    config_maps: Arc<Api<ConfigMap>>,
) -> kube::Result<Action> {
    if !config_map.labels().contains_key(SEEN) {
        let label = Patch::Merge(json!({"metadata": {"labels": {SEEN: "true"}}}));
        config_maps.patch(&config_map.name_any(), &PatchParams::default(), &label).await?;
    }
    Ok(Action::await_change())
}
