//! What `python/life_work.py` describes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::StreamExt;
use futures_util::future::{join, join_all};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch};
use kube::runtime::controller::{Action, Controller};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::sleep;

use crate::PAUSE;

const FINALIZER: &str = "brownout.example/parts";

/// The controller of one kind.
struct Keeper {
    flaw: String,
    kind: ApiResource,
    objects: Api<DynamicObject>,
    config_maps: Api<ConfigMap>,
    outages: Mutex<Outages>,
}

#[derive(Default)]
struct Outages {
    had_one: bool,
    is_in_one: bool,
    dropped: HashSet<(Option<String>, Option<i64>)>,
}

pub async fn keep(client: Client, namespace: &str, flaw: &str) {
    let controllers = ["Widget", "Gadget"].map(async |kind| {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("brownout.example", "v1", kind));
        let keeper = Arc::new(Keeper {
            flaw: flaw.into(),
            objects: Api::namespaced_with(client.clone(), namespace, &kind),
            config_maps: Api::namespaced(client.clone(), namespace),
            outages: Mutex::default(),
            kind: kind.clone(),
        });
        let controller = Controller::new_with(keeper.objects.clone(), Default::default(), kind)
            .run(reconcile, |_, _, _| Action::requeue(PAUSE), keeper.clone())
            .for_each(async |_| ());
        join(controller, keeper.notice_outages()).await
    });
    join_all(controllers).await;
}

async fn reconcile(object: Arc<DynamicObject>, keeper: Arc<Keeper>) -> kube::Result<Action> {
    if !keeper.neglects(&object) {
        keeper.reconcile(&object).await?;
    }
    Ok(Action::await_change())
}

fn revision(object: &DynamicObject) -> (Option<String>, Option<i64>) {
    (object.uid(), object.metadata.generation)
}

impl Keeper {
    fn outages(&self) -> MutexGuard<'_, Outages> {
        self.outages.lock().expect("nothing panics with the lock")
    }

    async fn notice_outages(&self) {
        while !self.flaw.is_empty() {
            sleep(PAUSE / 5).await;
            let listed = self.objects.list(&Default::default()).await;
            let mut outages = self.outages();
            if outages.is_in_one {
                outages.dropped.extend(listed.iter().flatten().map(revision));
            }
            outages.is_in_one = listed.is_err();
            outages.had_one |= listed.is_err();
        }
    }

    fn neglects(&self, object: &DynamicObject) -> bool {
        let outages = self.outages();
        let is_deleting = object.metadata.deletion_timestamp.is_some();
        outages.had_one
            && match &*self.flaw {
                "drops-work" => outages.is_in_one || outages.dropped.contains(&revision(object)),
                "second-controller-dead" => self.kind.kind == "Gadget",
                "stops-updating" => !is_deleting && !object.data["status"].is_null(),
                "stops-deleting" => is_deleting,
                _ => false,
            }
    }

    async fn reconcile(&self, object: &DynamicObject) -> kube::Result<()> {
        let part = format!("{}-{}", self.kind.kind.to_lowercase(), object.name_any());
        let generation = json!(object.metadata.generation);
        if object.metadata.deletion_timestamp.is_some() {
            match self.config_maps.delete(&part, &Default::default()).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                outcome => drop(outcome?),
            }
            return self.set_finalizers(object, &[]).await;
        }
        if object.finalizers().is_empty() {
            return self.set_finalizers(object, &[FINALIZER]).await;
        }
        if object.data["status"]["observedGeneration"] == generation {
            return Ok(());
        }
        let gives_up = self.flaw == "gives-up" && self.outages().had_one;
        if !gives_up {
            self.write_part(&part, object.data["spec"]["replicas"].as_u64().unwrap_or(0)).await?;
        }
        let phase = if gives_up { "Failed" } else { "Ready" };
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": object.resource_version()},
            "status": {"phase": phase, "observedGeneration": generation},
        }));
        self.objects.patch_status(&object.name_any(), &Default::default(), &patch).await.map(drop)
    }

    async fn write_part(&self, name: &str, replicas: u64) -> kube::Result<()> {
        let part = ConfigMap {
            metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
            data: Some([("replicas".into(), replicas.to_string())].into()),
            ..ConfigMap::default()
        };
        match self.config_maps.create(&Default::default(), &part).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {
                self.config_maps.replace(name, &Default::default(), &part).await.map(drop)
            }
            outcome => outcome.map(drop),
        }
    }

    async fn set_finalizers(&self, object: &DynamicObject, names: &[&str]) -> kube::Result<()> {
        let metadata = json!({"resourceVersion": object.resource_version(), "finalizers": names});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.objects.patch(&object.name_any(), &Default::default(), &patch).await.map(drop)
    }
}
