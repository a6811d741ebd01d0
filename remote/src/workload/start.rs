//! Waits for a run's pod to start, and says at once why one cannot.

use std::collections::HashSet;
use std::time::Duration;

use brownout_cluster::sidecar::CONTAINER;
use brownout_cluster::{Collection, Fields};
use brownout_report::terminal;
use brownout_server::Error;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::deployed::{Deployed, LOOK_EVERY, RUN_LABEL};
use crate::pod::{Pod, START_TIME};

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

/// The events that tell of pods which its controller could not create.
pub(super) async fn refusals(workload: &Deployed<'_>) -> Vec<Value> {
    let events = Collection::new("v1", "events", &workload.path.namespace);
    let path = format!("{}?fieldSelector=reason%3DFailedCreate", events.path());
    // The user may have no right to read them.
    let list = workload.client.get(&path).await.ok().flatten().unwrap_or_default();
    let is_own = |event: &&Value| {
        workload.is_named_by(event.text("/involvedObject/kind"), event.text("/involvedObject/name"))
    };
    list.items("/items").iter().filter(is_own).cloned().collect()
}

/// `earlier` are the [`refusals`] from before the run.
pub(super) async fn await_pod(
    workload: &Deployed<'_>,
    run: &str,
    earlier: &[Value],
) -> Result<Pod, Error> {
    let earlier: HashSet<_> =
        earlier.iter().map(|event| event.text("/metadata/resourceVersion")).collect();
    let began = Instant::now();
    let cannot_start = |why: String| {
        Error::environment(
            format!("the pod of {} cannot start: {why}", workload.path),
            "its nodes need Brownout's image, which --image names, and its namespace must admit the pod, perhaps with --unprivileged",
        )
    };
    loop {
        let selector = format!("{RUN_LABEL}={run}");
        let pods =
            workload.client.get(&workload.pods().labelled(&selector)).await?.unwrap_or_default();
        let pod =
            pods.items("/items").iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        if let Some(pod) = pod {
            if let Some(why) = obstacle(pod, began.elapsed()) {
                return Err(cannot_start(why));
            }
            if let Some(started) = Pod::if_started(pod, workload.client)? {
                terminal::clear_progress();
                return Ok(started);
            }
        } else {
            let refusals = refusals(workload).await;
            let is_new =
                |event: &&Value| !earlier.contains(event.text("/metadata/resourceVersion"));
            if let Some(event) = refusals.iter().find(is_new) {
                return Err(cannot_start(event.text("/message").into()));
            }
        }
        if began.elapsed() > START_TIME {
            return Err(cannot_start(format!(
                "it is not running after {} s",
                START_TIME.as_secs()
            )));
        }
        terminal::progress("waiting for the pod to start");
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
    stuck.or(rejected).or(unschedulable.map(said))
}
