//! Deletes what Brownout has created, and waits for the finalizers. It never removes one.

use std::fmt;
use std::time::Duration;

use brownout_base::Error;
use brownout_host::signals;
use brownout_project::access::ClusterAccess;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::client::{ApiError, Client};
use super::run_id::{TWIN_LABEL, creator};
use crate::Fields;
use crate::workload::template_pointer;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A shorter wait is not worth a word.
const SILENT_WAIT: Duration = Duration::from_secs(3);

/// How a removal waits.
pub struct Patience<'a> {
    /// It gives up when nothing has gone for this long.
    pub timeout: Duration,
    /// It also gives up at a request to stop that follows this one.
    pub stop: &'a CancellationToken,
    /// Is told of each object that keeps it waiting.
    pub on_wait: &'a dyn Fn(&Leftover),
}

/// An object that Brownout has created.
#[derive(Clone)]
pub(super) struct Entry {
    pub path: String,
    proof: Proof,
}

#[derive(Clone)]
enum Proof {
    Uid(String),
    /// Its create got no answer, so it is known only by this run's label.
    Label(String),
}

impl Entry {
    pub fn of(path: String, object: &Value) -> Self {
        Self { path, proof: Proof::Uid(object.uid().into()) }
    }

    pub fn in_doubt(path: String, run: &str) -> Self {
        Self { path, proof: Proof::Label(run.into()) }
    }

    pub fn is(&self, object: &Value) -> bool {
        match &self.proof {
            Proof::Uid(uid) => object.uid() == uid,
            Proof::Label(run) => creator(object) == Some(run),
        }
    }
}

/// An object that is still there, and why.
#[derive(Clone, PartialEq)]
pub struct Leftover {
    pub object: String,
    cause: Cause,
}

#[derive(Clone, PartialEq)]
enum Cause {
    Finalizers(Vec<String>),
    Terminating,
    /// The finalizers of other objects may need it.
    Needed,
    Failed {
        error: String,
        may_pass: bool,
    },
}

impl Cause {
    fn of(error: &ApiError) -> Self {
        Self::Failed { error: error.to_string(), may_pass: error.is_passing() }
    }
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = &self.object;
        match &self.cause {
            Cause::Finalizers(names) => {
                write!(f, "{object}, held by the finalizer {}", names.join(", "))
            }
            Cause::Terminating => write!(f, "{object}, which is terminating"),
            Cause::Needed => write!(f, "{object}, kept in case the others need it"),
            Cause::Failed { error, .. } => write!(f, "{object}: {error}"),
        }
    }
}

/// Gives what is left.
pub(super) async fn remove(
    client: &Client,
    entries: &[Entry],
    patience: &Patience<'_>,
) -> Vec<Leftover> {
    let mut insistence = std::pin::pin!(signals::insistence(patience.stop));
    let mut announced = Vec::new();
    let mut fewest = usize::MAX;
    let began = Instant::now();
    let mut last_progress = began;
    loop {
        let left = delete_next(client, entries).await;
        if left.len() < fewest {
            (fewest, last_progress) = (left.len(), Instant::now());
        }
        let may_go = |it: &&Leftover| {
            !matches!(it.cause, Cause::Needed | Cause::Failed { may_pass: false, .. })
        };
        let awaited: Vec<_> = left.iter().filter(may_go).cloned().collect();
        if awaited.is_empty() || last_progress.elapsed() > patience.timeout.max(LOOK_EVERY * 10) {
            return left;
        }
        for leftover in awaited.into_iter().filter(|_| began.elapsed() > SILENT_WAIT) {
            if !announced.contains(&leftover.object) {
                (patience.on_wait)(&leftover);
                announced.push(leftover.object);
            }
        }
        tokio::select! {
            () = sleep(LOOK_EVERY) => {}
            () = &mut insistence => return left,
        }
    }
}

/// Deletes those whose turn it is, and gives all that were still there.
async fn delete_next(client: &Client, entries: &[Entry]) -> Vec<Leftover> {
    let mut left = Vec::new();
    let mut present = Vec::new();
    for entry in entries.iter().rev() {
        match client.get(&entry.path).await {
            Ok(object) => present.extend(object.filter(|it| entry.is(it)).map(|it| (entry, it))),
            Err(error) => {
                left.push(Leftover { object: entry.path.clone(), cause: Cause::of(&error) })
            }
        }
    }
    // One that could not be read may have a finalizer.
    let earliest = present.iter().map(|(_, object)| Turn::of(object)).min();
    let turn = if left.is_empty() { earliest } else { Some(Turn::Finalized) };
    for (entry, object) in present {
        let cause = match Some(Turn::of(&object)) == turn {
            true => delete(client, &entry.path, &object).await.unwrap_or_else(|it| Cause::of(&it)),
            false => Cause::Needed,
        };
        left.push(Leftover { object: object.title(), cause });
    }
    left
}

async fn delete(client: &Client, path: &str, object: &Value) -> Result<Cause, ApiError> {
    if object["metadata"]["deletionTimestamp"].is_null() {
        // A twin is gone only when its pods are.
        let is_twin = template_pointer(object).is_some()
            && object["metadata"]["labels"][TWIN_LABEL].is_string();
        let propagation = if is_twin { "Foreground" } else { "Background" };
        client.delete_exactly(path, object.uid(), propagation).await?;
    }
    let names: Vec<_> = finalizers(object).map(String::from).collect();
    Ok(if names.is_empty() { Cause::Terminating } else { Cause::Finalizers(names) })
}

fn finalizers(object: &Value) -> impl Iterator<Item = &str> {
    let all = object.items("/metadata/finalizers").iter().filter_map(Value::as_str);
    all.filter(|name| *name != "foregroundDeletion")
}

/// An operator may need a Secret of the work to finalize the rest, so what it finalizes goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Finalized,
    Plain,
    /// It takes all that is in it along.
    Container,
}

impl Turn {
    fn of(object: &Value) -> Self {
        if matches!(object.kind(), "Namespace" | "CustomResourceDefinition") {
            return Self::Container;
        }
        // Kubernetes' own wait for other objects to go, as a claim's does for its pods.
        let is_finalized = finalizers(object).any(|name| !name.starts_with("kubernetes.io/"));
        if is_finalized { Self::Finalized } else { Self::Plain }
    }
}

pub(super) fn check_gone(left: &[Leftover], access: &ClusterAccess) -> Result<(), Error> {
    if left.is_empty() {
        return Ok(());
    }
    let list: String = left.iter().map(|leftover| format!("\n    {leftover}")).collect();
    Err(Error::environment(
        format!("Brownout made these objects, and they are still in the cluster:{list}"),
        format!(
            "let the operator finish its finalizers, and run `brownout cleanup {}`; --cleanup-timeout waits longer",
            access.flags()
        ),
    ))
}
