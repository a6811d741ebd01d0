//! The targets that flags and config files describe.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::PathBuf;

use brownout_server::{Error, Kubeconfig, TargetInfo, TargetPlan, TargetSpec};
use serde::Serialize;

use crate::process::Scratch;
use crate::project::Project;

pub const APISERVER: &str = "apiserver";

pub type Environment = Vec<(String, OsString)>;

/// What Brownout stands in front of.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Targets {
    /// A path, or a list of them.
    pub kubeconfig: Option<OsString>,
    pub context: Option<String>,
    /// Each in the syntax of `--target`.
    pub endpoints: Vec<String>,
    pub config: Option<PathBuf>,
}

impl Targets {
    pub fn files(&self) -> Vec<PathBuf> {
        self.kubeconfig.iter().flat_map(std::env::split_paths).chain(self.config.clone()).collect()
    }

    /// All but the kubeconfig's.
    pub fn plan(&self) -> Result<Vec<TargetPlan>, Error> {
        let configured = self.config.as_deref().map(Project::read);
        let mut specs = configured.transpose()?.unwrap_or_default().targets;
        for endpoint in &self.endpoints {
            specs.push(endpoint.parse().map_err(Error::Invalid)?);
        }
        TargetSpec::plan_all(&specs)
    }
}

pub async fn plan_cluster(
    kubeconfig: &OsStr,
    context: Option<&str>,
    listen: Option<SocketAddr>,
) -> Result<TargetPlan, Error> {
    Kubeconfig::read(kubeconfig)?.plan(APISERVER, context, listen).await
}

pub fn variable_name(prefix: &str, target: &str) -> String {
    format!("{prefix}_{}", target.to_ascii_uppercase().replace('-', "_"))
}

/// `PREFIX_NAME` for each target, with its addresses joined by commas.
pub fn address_variables(
    prefix: &str,
    targets: &[TargetInfo],
    address: fn(&brownout_engine::Endpoint) -> String,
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
    kubeconfig: Option<&OsStr>,
    context: Option<&str>,
    scratch: &Scratch,
) -> Result<Environment, Error> {
    let mut environment =
        address_variables("BROWNOUT_UPSTREAM", targets, |endpoint| endpoint.upstream.to_string());
    let Some(kubeconfig) = kubeconfig else { return Ok(environment) };
    let mut list = OsString::new();
    if let Some(context) = context {
        // The first file of a list chooses the context.
        let chooser =
            serde_json::json!({"apiVersion": "v1", "kind": "Config", "current-context": context});
        list.push(scratch.write("context", &chooser.to_string())?);
        list.push(":");
    }
    list.push(kubeconfig);
    environment.push(("KUBECONFIG".into(), list));
    Ok(environment)
}
