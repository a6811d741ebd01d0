//! Reaches sidecars through `kubectl`, which knows every way of logging in to a cluster.

mod lives;

use std::time::Duration;

use brownout_server::Error;
use serde_json::Value;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use crate::args::Pods;
use crate::process::Group;
use crate::sidecar::{CONTAINER, CONTROL, subject_of};
pub(super) use lives::Lives;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// For a pod to be scheduled, and its images to be pulled.
const START_TIME: Duration = Duration::from_secs(300);

pub(super) struct Pod {
    pub name: String,
    namespace: String,
    subject: String,
    options: Vec<String>,
    pub sidecar_has_restarted: bool,
}

/// Dropping it ends the forward.
pub(super) struct Forward {
    pub address: String,
    _kubectl: (Group, AbortOnDropHandle<Vec<String>>),
}

fn kubectl(options: &[String], namespace: &str) -> Command {
    let mut kubectl = Command::new("kubectl");
    kubectl
        .args(options)
        .args((!namespace.is_empty()).then(|| format!("--namespace={namespace}")))
        .kill_on_drop(true);
    kubectl
}

fn no_kubectl(error: std::io::Error) -> Error {
    Error::environment(
        format!("--pod needs `kubectl`, which cannot start: {error}"),
        "put it on PATH",
    )
}

async fn get(kubectl: &mut Command, which: &[&str]) -> Result<Value, Error> {
    let ran = kubectl
        .args(["get", "pods", "--output=json", "--request-timeout=30s"])
        .args(which)
        .output()
        .await
        .map_err(no_kubectl)?;
    let said = String::from_utf8_lossy(&ran.stderr);
    let cause = format!("kubectl: {}", said.trim().lines().last().unwrap_or_default());
    serde_json::from_slice(&ran.stdout).ok().filter(|_| ran.status.success()).ok_or_else(|| match said.contains("(NotFound)") {
        true => Error::invalid(cause, "write --pod NS/NAME, or a label selector as NS/KEY=VALUE"),
        false => Error::environment(cause, "check that `kubectl get pods` works; --kubeconfig and --context choose the cluster"),
    })
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().into_iter().flatten().find(|item| item["name"] == name).unwrap_or(&Value::Null)
}

impl Pods {
    /// Waits for their sidecars to start.
    pub(super) async fn find(&self) -> Result<Vec<Pod>, Error> {
        let flags = [("kubeconfig", &self.kubeconfig), ("context", &self.context)];
        let options: Vec<_> = flags
            .iter()
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)))
            .collect();
        let (mut pods, deadline) = (Vec::new(), tokio::time::Instant::now() + START_TIME);
        for wanted in &self.pod {
            // A label's key may have a slash too, but then it has a dot before it.
            let (namespace, which) = wanted
                .split_once('/')
                .filter(|(first, _)| !first.contains(['.', '=']))
                .unwrap_or(("", wanted));
            let which = if which.contains('=') { ["--selector", which] } else { ["--", which] };
            pods.extend(loop {
                let found = get(&mut kubectl(&options, namespace), &which).await?;
                let objects =
                    found["items"].as_array().map_or(std::slice::from_ref(&found), Vec::as_slice);
                let living =
                    objects.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
                let ready = living
                    .map(|pod| Pod::if_ready(pod, &options))
                    .collect::<Result<Option<Vec<_>>, _>>()?;
                match ready {
                    Some(ready) if ready.is_empty() => {
                        return Err(Error::invalid(
                            format!("--pod {wanted}: there is no such pod"),
                            "`kubectl get pods --show-labels` lists them",
                        ));
                    }
                    Some(ready) => break ready,
                    None if tokio::time::Instant::now() > deadline => {
                        return Err(Error::environment(
                            format!("--pod {wanted}: the pod has not started"),
                            "`kubectl describe pod` says why; are its images on the node?",
                        ));
                    }
                    None => crate::output::progress("waiting for the pod to start"),
                }
                tokio::time::sleep(LOOK_EVERY).await;
            });
        }
        crate::output::clear_progress();
        Ok(pods)
    }
}

impl Pod {
    fn if_ready(pod: &Value, options: &[String]) -> Result<Option<Self>, Error> {
        let text =
            |pointer| pod.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (name, status) =
            (text("/metadata/name"), named(&pod["status"]["initContainerStatuses"], CONTAINER));
        let subject =
            subject_of(named(&pod["spec"]["initContainers"], CONTAINER)).ok_or_else(|| {
                Error::invalid(
                    format!("the pod {name} has no sidecar"),
                    "pass its manifest through `brownout inject`, and apply it again",
                )
            })?;
        if matches!(text("/status/phase").as_str(), "Succeeded" | "Failed") {
            return Err(Error::environment(
                format!("the pod {name} has finished, and its sidecar with it"),
                format!("`kubectl logs {name} -c {CONTAINER}` has the verdict on its traffic"),
            ));
        }
        let found = Self {
            name,
            namespace: text("/metadata/namespace"),
            subject: subject.into(),
            options: options.into(),
            sidecar_has_restarted: status["restartCount"] != 0,
        };
        // kubectl forwards only to a pod in that phase.
        Ok((status["started"] == true && text("/status/phase") == "Running").then_some(found))
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    fn kubectl(&self) -> Command {
        kubectl(&self.options, &self.namespace)
    }

    pub async fn forward(&self) -> Result<Forward, Error> {
        let mut kubectl = self.kubectl();
        kubectl.args([
            "port-forward",
            "--address=127.0.0.1",
            &format!("pod/{}", self.name),
            CONTROL.trim_start_matches("127.0.0.1"),
        ]);
        let (group, mut lines) = Group::spawn(kubectl).await.map_err(no_kubectl)?;
        let mut last = String::new();
        while let Ok(Some(line)) = tokio::time::timeout(START_TIME, lines.next()).await {
            if let Some((address, _)) =
                line.strip_prefix("Forwarding from ").and_then(|rest| rest.split_once(' '))
            {
                return Ok(Forward {
                    address: address.into(),
                    _kubectl: (group, AbortOnDropHandle::new(tokio::spawn(lines.tail(0)))),
                });
            }
            last = line;
        }
        Err(Error::environment(
            format!("cannot forward a port to {}: {last}", self.title()),
            "you need the right to create pods/portforward",
        ))
    }
}
