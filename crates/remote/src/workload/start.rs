//! Waits for a run's pod to start, and says at once why one cannot.

use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::{Client, Collection, Fields, Ledger};
use brownout_conductor::{Update, Updates};
use brownout_inject::sidecar::CONTAINER;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::original::LOOK_EVERY;
use super::path::WorkloadPath;
use super::twin::Twin;
use crate::pod::{Pod, START_TIME, sidecar_status};

/// A node may be on its way, or an old pod's room not free yet.
const SCHEDULING_TIME: Duration = Duration::from_secs(15);
const HOPELESS: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

/// Why its controller could not create a pod, if an event tells.
async fn refusal(client: &Client, workload: &WorkloadPath) -> Option<String> {
    let events = Collection::new("v1", "events", &workload.namespace);
    let path = format!("{}?fieldSelector=reason%3DFailedCreate", events.path());
    // The user may have no right to read them.
    let list = client.get(&path).await.ok()??;
    let is_own = |event: &&Value| {
        workload.is_named_by(event.text("/involvedObject/kind"), event.text("/involvedObject/name"))
    };
    Some(list.items("/items").iter().find(is_own)?.text("/message").into())
}

/// Of a pod that belongs to no workload.
pub(super) async fn start_pod(
    ledger: &Ledger,
    manifest: &Value,
    twin: &WorkloadPath,
    updates: &Updates,
) -> Result<Pod, Error> {
    ledger.create(manifest).await?;
    let list = format!("{}?fieldSelector=metadata.name%3D{}", twin.pods().path(), manifest.name());
    await_listed(ledger.client(), &list, twin, updates).await
}

pub(super) async fn await_pod(
    client: &Client,
    twin: &Twin,
    updates: &Updates,
) -> Result<Pod, Error> {
    await_listed(client, &twin.path.pods().labelled(&twin.selector), &twin.path, updates).await
}

async fn await_listed(
    client: &Client,
    list: &str,
    twin: &WorkloadPath,
    updates: &Updates,
) -> Result<Pod, Error> {
    let began = Instant::now();
    let cannot_start = |why: String| {
        Error::environment(
            format!("the pod of {twin} cannot start: {why}"),
            "its nodes need Brownout's image, which --image names, and its namespace must admit the pod, perhaps with --unprivileged",
        )
    };
    loop {
        let pods = client.get(list).await?.unwrap_or_default();
        let pod =
            pods.items("/items").iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        if let Some(pod) = pod {
            // An early exit of the subject's is for the judge.
            let wired = Pod::of(pod, client)?;
            let subject = pod.named("/status/containerStatuses", &wired.subject);
            if pod.text("/spec/restartPolicy") == "Never"
                && subject["state"]["terminated"]["startedAt"].is_string()
            {
                return Ok(wired);
            }
            if let Some(why) = obstacle(pod, began.elapsed()) {
                return Err(cannot_start(why));
            }
            if let Some(started) = Pod::if_started(pod, client)? {
                updates.send(Update::WaitEnded);
                return Ok(started);
            }
        } else if let Some(why) = refusal(client, twin).await {
            return Err(cannot_start(why));
        }
        if began.elapsed() > START_TIME {
            return Err(cannot_start(format!(
                "it is not running after {} s",
                START_TIME.as_secs()
            )));
        }
        updates.send(Update::Waiting("waiting for the pod to start"));
        sleep(LOOK_EVERY).await;
    }
}

fn obstacle(pod: &Value, waited: Duration) -> Option<String> {
    let said = |state: &Value| format!("{}: {}", state.text("/reason"), state.text("/message"));
    let statuses = ["/status/initContainerStatuses", "/status/containerStatuses"];
    let stuck = statuses.iter().flat_map(|list| pod.items(list)).find(|status| {
        let reason = status.text("/state/waiting/reason");
        HOPELESS.contains(&reason) || (reason == "CrashLoopBackOff" && status["name"] == CONTAINER)
    });
    let unschedulable = pod
        .items("/status/conditions")
        .iter()
        .find(|condition| condition["reason"] == "Unschedulable" && waited > SCHEDULING_TIME);
    let stuck = stuck
        .map(|it| format!("container `{}`: {}", it.text("/name"), said(&it["state"]["waiting"])));
    let rejected = (pod.text("/status/phase") == "Failed").then(|| said(&pod["status"]));
    let ends = ["state", "lastState"].map(|state| &sidecar_status(pod)[state]["terminated"]);
    let last_words = ends.iter().find_map(|end| end["message"].as_str());
    let last_words = last_words.map(|words| format!("its sidecar says: {}", words.trim()));
    last_words.or(stuck).or(rejected).or(unschedulable.map(said))
}
