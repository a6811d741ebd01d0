//! Finds the sidecars of pods, and reaches their control services.

use std::net::Ipv4Addr;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::{Client, Collection, Fields};
use brownout_conductor::{Update, Updates};
use brownout_host::process::{Environment, Scratch};
use brownout_inject::sidecar::{CONTAINER, CONTROL_PORT, subject_of};
use brownout_project::access::ClusterChoice;
use futures_util::StreamExt;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

/// For a pod to be scheduled, and its images to be pulled.
pub(crate) const START_TIME: Duration = Duration::from_secs(300);

pub struct PodSelection {
    /// Each as NS/NAME, or a label selector as NS/KEY=VALUE.
    pub selectors: Vec<String>,
    pub cluster: ClusterChoice,
}

#[derive(Clone)]
pub(crate) struct Pod {
    pub client: Client,
    pub name: String,
    pub namespace: String,
    pub subject: String,
    pub is_job: bool,
    pub sidecar_has_restarted: bool,
}

/// Dropping it ends the forward.
pub(crate) struct Forward {
    pub address: String,
    _relay: AbortOnDropHandle<()>,
}

impl PodSelection {
    /// For a profile's commands, so that they meet the pods' cluster. It lasts as long as the folder.
    pub fn environment(&self) -> Result<(Environment, Option<Scratch>), Error> {
        if self.selectors.is_empty() {
            return Ok((Environment::new(), None));
        }
        let scratch = Scratch::new()?;
        Ok((self.cluster.resolve()?.environment(&scratch)?, Some(scratch)))
    }

    /// Waits for their sidecars to start.
    pub(crate) async fn find(&self, updates: &Updates) -> Result<Vec<Pod>, Error> {
        let client = Client::new(&self.cluster.resolve()?).await?;
        let deadline = Instant::now() + START_TIME;
        let mut pods = Vec::new();
        for selector in &self.selectors {
            let started = timeout_at(deadline, await_started(&client, selector, updates)).await;
            pods.extend(started.map_err(|_| {
                Error::environment(
                    format!("--pod {selector}: the pod has not started"),
                    "`kubectl describe pod` says why; are its images on the node?",
                )
            })??);
        }
        updates.send(Update::WaitEnded);
        Ok(pods)
    }
}

/// The pods of one selector.
pub(crate) struct Selected {
    collection: Collection,
    path: String,
    by_label: bool,
}

impl Selected {
    pub fn new(client: &Client, selector: &str) -> Self {
        // A label's key may have a slash too, but then it has a dot before it.
        let (namespace, which) = selector
            .split_once('/')
            .filter(|(first, _)| !first.contains(['.', '=']) && !first.is_empty())
            .unwrap_or((client.default_namespace(), selector.trim_start_matches('/')));
        let collection = Collection::new("v1", "pods", namespace);
        let by_label = which.contains('=');
        let path = if by_label { collection.labelled(which) } else { collection.object(which) };
        Self { collection, path, by_label }
    }

    /// But for those that are being deleted.
    pub async fn get(&self, client: &Client) -> Result<Vec<Value>, Error> {
        let found = client.get(&self.path).await?;
        let objects = match &found {
            Some(list) if self.by_label => list.items("/items"),
            pod => pod.as_slice(),
        };
        Ok(objects
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .cloned()
            .collect())
    }
}

async fn await_started(
    client: &Client,
    selector: &str,
    updates: &Updates,
) -> Result<Vec<Pod>, Error> {
    let selected = Selected::new(client, selector);
    let mut changes = client.watch(&selected.collection).ready_chunks(1024);
    loop {
        let living = selected.get(client).await?;
        match living
            .iter()
            .map(|pod| Pod::if_started(pod, client))
            .collect::<Result<Option<Vec<_>>, _>>()?
        {
            Some(none) if none.is_empty() => {
                return Err(Error::invalid(
                    format!("--pod {selector}: there is no such pod"),
                    "write NS/NAME, or a label selector as NS/KEY=VALUE; `kubectl get pods --show-labels` lists them",
                ));
            }
            Some(started) => return Ok(started),
            None => updates.send(Update::Waiting("waiting for the pod to start")),
        }
        // The user may have no right to watch.
        let _ = tokio::time::timeout(Duration::from_secs(2), changes.next()).await;
    }
}

pub(crate) fn has_finished(pod: &Value) -> bool {
    matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
}

/// In the hub of replicas, it is the main container.
fn sidecar_in<'a>(pod: &'a Value, lists: [&str; 2]) -> &'a Value {
    let [beside, alone] = lists.map(|list| pod.named(list, CONTAINER));
    if beside.is_null() { alone } else { beside }
}

pub(crate) fn sidecar_status(pod: &Value) -> &Value {
    sidecar_in(pod, ["/status/initContainerStatuses", "/status/containerStatuses"])
}

impl Pod {
    pub fn of(pod: &Value, client: &Client) -> Result<Self, Error> {
        let sidecar = sidecar_in(pod, ["/spec/initContainers", "/spec/containers"]);
        let subject = subject_of(sidecar).ok_or_else(|| {
            Error::invalid(
                format!("the pod {} has no sidecar", pod.name()),
                "pass its manifest through `brownout inject`, and apply it again",
            )
        })?;
        Ok(Self {
            client: client.clone(),
            name: pod.name().into(),
            namespace: pod.namespace().into(),
            subject: subject.into(),
            is_job: sidecar.items("/args").contains(&"--job".into()),
            sidecar_has_restarted: sidecar_status(pod)["restartCount"] != 0,
        })
    }

    pub fn if_started(pod: &Value, client: &Client) -> Result<Option<Self>, Error> {
        let wired = Self::of(pod, client)?;
        if has_finished(pod) {
            return Err(Error::environment(
                format!("the pod {} has finished, and its sidecar with it", pod.name()),
                "`brownout ctl verify` can still judge it",
            ));
        }
        let sidecar = sidecar_status(pod);
        Ok((sidecar["started"] == true && pod.text("/status/phase") == "Running").then_some(wired))
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn path(&self) -> String {
        Collection::new("v1", "pods", &self.namespace).object(&self.name)
    }

    pub async fn forward(&self) -> Result<Forward, Error> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::environment(
                format!("cannot forward a port to {}: {cause}", self.title()),
                "you need the right to get and create pods/portforward",
            )
        };
        let dial = {
            let client = self.client.clone();
            let namespace = self.namespace.clone();
            let name = self.name.clone();
            async move || client.dial_pod(&namespace, &name, CONTROL_PORT).await
        };
        // The first is dialed now, so that a refusal has someone to be told to.
        let mut first = Some(dial().await.map_err(|error| failed(&error))?);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        let listener = listener.map_err(|error| failed(&error))?;
        let address = listener.local_addr().map_err(|error| failed(&error))?.to_string();
        let relay = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                let far = if first.is_some() { first.take() } else { dial().await.ok() };
                let Some(mut far) = far else { continue };
                connections
                    .spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
            }
        });
        Ok(Forward { address, _relay: AbortOnDropHandle::new(relay) })
    }
}
