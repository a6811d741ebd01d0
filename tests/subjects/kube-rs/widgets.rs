//! A Widget operator on kube-rs. Its argument is a namespace, and FLAW in its environment plants a
//! mistake: one of those that `python/widget_work.py` describes. LIFE turns it into `life.rs`.

mod life;

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch, WatchEvent};
use kube::runtime::controller::{self, Action, Controller};
use kube::{Api, Client, Config, Discovery, Resource, ResourceExt};
use serde_json::json;
use tokio::time::{sleep, timeout};

const PAUSE: Duration = Duration::from_millis(1500);

type Outcome = Result<(), Box<dyn Error>>;

struct Operator {
    flaw: String,
    widgets: Api<DynamicObject>,
    config_maps: Api<ConfigMap>,
    has_failed: AtomicBool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let namespace = std::env::args().nth(1).ok_or("usage: widgets NAMESPACE")?;
    let flaw = std::env::var("FLAW").unwrap_or_default();
    let mut config = Config::infer().await?;
    // The client's own retries would hide a short fault from these flaws.
    config.default_retry =
        !["exit-at-startup", "ignore-retry-after", "lost-watch"].contains(&&*flaw);
    let client = Client::try_from(config)?;
    let kind = widget_kind();
    let operator = Arc::new(Operator {
        flaw,
        widgets: Api::namespaced_with(client.clone(), &namespace, &kind),
        config_maps: Api::namespaced(client.clone(), &namespace),
        has_failed: AtomicBool::new(false),
    });
    operator.start_up(client.clone(), &namespace).await?;
    if std::env::var_os("LIFE").is_some() {
        life::keep(client, &namespace, &operator.flaw).await;
        return Ok(());
    }
    if operator.flaw == "lost-watch" {
        eprintln!("the watch ended: {:?}", operator.watch_once().await);
        return std::future::pending().await;
    }
    Controller::new_with(operator.widgets.clone(), Default::default(), kind)
        .run(reconcile, |_, _, _| Action::requeue(PAUSE), operator.clone())
        .for_each(async |outcome| {
            if let Err(controller::Error::QueueError(error)) = outcome {
                eprintln!("cannot watch: {error}");
                operator.has_failed.store(true, Ordering::Relaxed);
            }
        })
        .await;
    Ok(())
}

fn widget_kind() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("brownout.example", "v1", "Widget"))
}

async fn reconcile(widget: Arc<DynamicObject>, operator: Arc<Operator>) -> kube::Result<Action> {
    match operator.make(&widget).await {
        Err(error) if operator.flaw != "swallow-error" => Err(error),
        _ => Ok(Action::await_change()),
    }
}

impl Operator {
    async fn start_up(&self, client: Client, namespace: &str) -> Outcome {
        eprintln!("starting");
        if let Ok(name) = std::env::var("RESOLVE") {
            self.persist(async || {
                Ok(timeout(PAUSE, tokio::net::lookup_host((&*name, 80))).await?.map(drop)?)
            })
            .await?;
        }
        let namespaces = Api::<Namespace>::all(client.clone());
        // A timeout would cut short the client's own wait for Retry-After.
        let patience = Duration::from_secs(if self.flaw == "exit-at-startup" { 2 } else { 60 });
        self.persist(async || Ok(timeout(patience, namespaces.get(namespace)).await?.map(drop)?))
            .await?;
        match &*self.flaw {
            "strict-discovery" => {
                drop(timeout(Duration::from_secs(8), Discovery::new(client).run()).await??)
            }
            "needs-crd" => drop(self.widgets.list(&Default::default()).await?),
            _ => {}
        }
        Ok(())
    }

    async fn persist(&self, call: impl AsyncFn() -> Outcome) -> Outcome {
        loop {
            match call().await {
                Err(error) if self.flaw != "exit-at-startup" => {
                    eprintln!("cannot start yet: {error}")
                }
                outcome => return outcome,
            }
            sleep(if self.flaw == "ignore-retry-after" { PAUSE / 15 } else { PAUSE }).await;
        }
    }

    async fn watch_once(&self) -> kube::Result<()> {
        let list = self.widgets.list(&Default::default()).await?;
        for widget in &list.items {
            self.make(widget).await?;
        }
        let version = list.metadata.resource_version.unwrap_or_default();
        let mut events = self.widgets.watch(&Default::default(), &version).await?.boxed();
        while let Some(event) = events.next().await {
            if let WatchEvent::Added(widget) = event? {
                self.make(&widget).await?;
            }
        }
        Ok(())
    }

    async fn make(&self, widget: &DynamicObject) -> kube::Result<()> {
        let is_dead = self.flaw == "dead-worker" && self.has_failed.load(Ordering::Relaxed);
        if is_dead || widget.data["status"]["ready"] == true {
            return Ok(());
        }
        if self.flaw == "ready-too-soon" {
            self.mark_ready(widget).await?;
            return self.create_config_map(widget).await;
        }
        self.create_config_map(widget).await?;
        self.mark_ready(widget).await
    }

    async fn create_config_map(&self, widget: &DynamicObject) -> kube::Result<()> {
        let color = widget.data["spec"]["style"]["color"].as_str();
        assert!(color.is_some() || self.flaw != "nil-pointer", "every Widget has a style");
        let is_generated = self.flaw == "duplicate";
        let metadata = ObjectMeta {
            name: (!is_generated).then(|| widget.name_any()),
            generate_name: is_generated.then(|| widget.name_any() + "-"),
            labels: Some([("widget".into(), widget.name_any())].into()),
            owner_references: Some(widget.owner_ref(&widget_kind()).into_iter().collect()),
            ..ObjectMeta::default()
        };
        let data = Some([("color".into(), color.unwrap_or("grey").into())].into());
        let config_map = ConfigMap { metadata, data, ..ConfigMap::default() };
        match self.config_maps.create(&Default::default(), &config_map).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn mark_ready(&self, widget: &DynamicObject) -> kube::Result<()> {
        let version = widget.resource_version();
        let ready = json!({"metadata": {"resourceVersion": version}, "status": {"ready": true}});
        self.widgets
            .patch_status(&widget.name_any(), &Default::default(), &Patch::Merge(ready))
            .await
            .map(drop)
    }
}
