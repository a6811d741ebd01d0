//! The targets that flags and config files describe.

use std::path::PathBuf;

use brownout_base::Error;
use brownout_host::process::{Environment, Scratch};
use brownout_server::{TargetInfo, TargetPlan, TargetSpec};

use crate::Project;
use crate::access::{ClusterAccess, ClusterChoice};

/// What Brownout stands in front of.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    pub cluster: ClusterChoice,
    /// Each in the syntax of `--target`.
    pub endpoints: Vec<String>,
    pub config: Option<PathBuf>,
}

impl Targets {
    pub fn files(&self) -> Vec<PathBuf> {
        self.cluster.files().into_iter().chain(self.config.clone()).collect()
    }

    /// All but the kubeconfig's.
    pub fn plan(&self) -> Result<Vec<TargetPlan>, Error> {
        let configured = self.config.as_deref().map(Project::read);
        let mut specs = configured.transpose()?.unwrap_or_default().targets;
        for endpoint in &self.endpoints {
            specs.push(endpoint.parse().map_err(Error::bad_input)?);
        }
        TargetSpec::plan_all(&specs)
    }
}

pub fn variable_name(prefix: &str, target: &str) -> String {
    format!("{prefix}_{}", target.to_ascii_uppercase().replace('-', "_"))
}

/// `PREFIX_NAME` for each target, with its addresses joined by commas.
pub fn address_variables(
    prefix: &str,
    targets: &[TargetInfo],
    address: fn(&brownout_journal::Endpoint) -> String,
) -> Environment {
    let variable = |target: &TargetInfo| {
        let addresses: Vec<_> = target.endpoints.iter().map(address).collect();
        (variable_name(prefix, &target.name), addresses.join(",").into())
    };
    targets.iter().map(variable).collect()
}

/// What a profile's commands need in order to reach the real servers, past Brownout.
pub fn real_servers(
    targets: &[TargetInfo],
    cluster: Option<&ClusterAccess>,
    scratch: &Scratch,
) -> Result<Environment, Error> {
    let mut environment =
        address_variables("BROWNOUT_UPSTREAM", targets, |endpoint| endpoint.upstream.to_string());
    if let Some(cluster) = cluster {
        environment.extend(cluster.environment(scratch)?);
    }
    Ok(environment)
}
