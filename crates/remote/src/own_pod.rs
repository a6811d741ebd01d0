//! A sidecar follows the lives of the subject beside it.

use std::convert::Infallible;

use brownout_base::Error;
use brownout_cluster::Client;
use brownout_inject::sidecar::CONTROL;

use crate::Instance;
use crate::lives::Lives;
use crate::pod::Pod;
use crate::run::{Duty, RemoteRun};

/// Tells the run of every life of the subject, while the kubelet still has it. It returns only on failure.
pub async fn follow_own_pod(name: &str, subject: &str, id: u64) -> Result<Infallible, Error> {
    let client = Client::in_cluster()?;
    let pod = Pod {
        name: name.into(),
        namespace: client.default_namespace().into(),
        client,
        subject: subject.into(),
        is_job: false,
        sidecar_has_restarted: false,
    };
    let instance =
        Instance::connect(CONTROL, &Default::default(), false, &Default::default()).await?;
    Err(Lives::new(RemoteRun { instance, id, duty: Duty::Polls }, pod).await?.follow().await)
}
