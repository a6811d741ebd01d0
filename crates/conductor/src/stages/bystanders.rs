//! Refuses stages that would change or delete an object that Brownout did not create.

use brownout_base::Error;
use brownout_cluster::{ApiError, Ledger, Manifests, Rendering};
use brownout_profiles::{Stage, StageAction};
use serde_json::Value;

use super::{find, is_disposable};

pub async fn check_stages(
    stages: &[Stage],
    work: &[Value],
    rendering: &Rendering,
    ledger: &Ledger,
) -> Result<(), Error> {
    for stage in stages {
        let touched: Vec<Value> = match &stage.action {
            Some(StageAction::Apply { path }) => {
                Manifests::read(&[path.into()], rendering).await?.objects().cloned().collect()
            }
            Some(StageAction::Set { object, .. }) => {
                find(work, object).into_iter().cloned().collect()
            }
            Some(StageAction::Delete {} | StageAction::Create {}) => {
                work.iter().filter(|object| is_disposable(object)).cloned().collect()
            }
            Some(StageAction::Crash {}) | None => Vec::new(),
        };
        for object in &touched {
            ledger.check_name(object).await.map_err(|error| match error {
                ApiError::NotOurs(object) => Error::invalid(
                    format!("the stage `{}` would change {object}, which Brownout did not create", stage.name),
                    "take it out of the manifests, since the subject finds it there anyway; or rename it, or use --local-cluster",
                ),
                other => other.into(),
            })?;
        }
    }
    Ok(())
}
