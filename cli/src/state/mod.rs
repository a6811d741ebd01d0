//! `brownout state`: records what a clean run leaves in the cluster, and compares another run with that.
//!
//! The profiles that `explore` writes call it, so its flags and its file stay as they are.

mod compare;
mod schema;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use brownout_server::{Error, TargetPlan};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::Status;
use crate::args::State;
use brownout_host::{files, targets};
use brownout_report::terminal;
pub use compare::{EndState, Snapshot};

/// What a difference is introduced with.
pub const DIFFERENCE: &str = "unlike a clean run, ";
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A cluster that never rests is recorded as it is by then.
const RESTLESS: u32 = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct Recording {
    pub snapshot: Snapshot,
    /// By `PLURAL.GROUP`: the pointers that the schema allows to be absent, and that some object has.
    pub optional_fields: BTreeMap<String, Vec<String>>,
    /// From the start of the recording to the last change.
    pub busy_seconds: f64,
}

struct Cluster(TargetPlan);

pub async fn state(command: State) -> Result<Status, Error> {
    let kubeconfig = std::env::var_os("KUBECONFIG").ok_or_else(|| {
        Error::invalid(
            "KUBECONFIG is not set",
            "run this from a profile, with --kubeconfig or --local-cluster",
        )
    })?;
    let cluster = Cluster(targets::plan_cluster(&kubeconfig, None, None).await?);
    match command {
        State::Record { file, quiet, written, read } => {
            cluster.record(&file, quiet, &written, &read).await.map(|()| Status::Pass)
        }
        State::Check { file, hold } => {
            cluster.check(&files::read_stored(&file, "an end state")?, hold).await
        }
    }
}

impl Cluster {
    /// What is not there is null.
    async fn get(&self, path: &str) -> Result<Value, Error> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::environment(
                format!("cannot get {path}: {cause}"),
                "check the cluster, and the kubeconfig's rights",
            )
        };
        let response = self.0.get(path).await.map_err(|error| failed(&error))?;
        match response.status().as_u16() {
            200 => serde_json::from_slice(response.body()).map_err(|error| failed(&error)),
            404 => Ok(Value::Null),
            _ => Err(failed(&response.status())),
        }
    }

    async fn snapshot(&self, collections: &[String]) -> Result<Snapshot, Error> {
        let mut snapshot = Snapshot::default();
        for collection in collections {
            snapshot.add(collection, &self.get(collection).await?);
        }
        Ok(snapshot)
    }

    async fn record(
        &self,
        file: &Path,
        quiet: Duration,
        written: &[String],
        read: &[String],
    ) -> Result<(), Error> {
        let (start, mut recording) = (
            Instant::now(),
            Recording { snapshot: self.snapshot(written).await?, ..Recording::default() },
        );
        while start.elapsed()
            < (Duration::from_secs_f64(recording.busy_seconds) + quiet).min(quiet * RESTLESS)
        {
            sleep(LOOK_EVERY).await;
            let snapshot = self.snapshot(written).await?;
            if snapshot != recording.snapshot {
                (recording.snapshot, recording.busy_seconds) =
                    (snapshot, start.elapsed().as_secs_f64());
            }
        }
        for collection in read {
            let ["", "apis", group, version, .., plural] =
                collection.split('/').collect::<Vec<_>>()[..]
            else {
                continue;
            };
            let name = format!("{plural}.{group}");
            let definition = self
                .get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"))
                .await?;
            if let Some(served) = definition["spec"]["versions"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|served| served["name"] == version)
            {
                let fields = schema::optional_fields(
                    &served["schema"]["openAPIV3Schema"],
                    &self.get(collection).await?,
                );
                recording.optional_fields.insert(name, fields);
            }
        }
        files::write_stored(file, &recording)
    }

    /// A cluster may pass through the right state on its way to a wrong one, so it must stay there.
    async fn check(&self, expected: &EndState, hold: Duration) -> Result<Status, Error> {
        let start = Instant::now();
        loop {
            let has_held = start.elapsed() >= hold;
            match expected.differences(&self.snapshot(&expected.collections()).await?).as_slice() {
                [] if has_held => return Ok(Status::Pass),
                [] => sleep(LOOK_EVERY).await,
                differences => {
                    let more = if differences.len() > 3 {
                        format!("; and {} more", differences.len() - 3)
                    } else {
                        String::new()
                    };
                    terminal::print(format!(
                        "{DIFFERENCE}{}{more}",
                        differences[..differences.len().min(3)].join("; ")
                    ));
                    return Ok(Status::Fail);
                }
            }
        }
    }
}
