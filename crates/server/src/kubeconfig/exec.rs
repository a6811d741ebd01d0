//! Runs a kubeconfig's credential plugin.
//!
//! A plugin that gives tokens is left for the clients to run. One that gives certificates must
//! be run here, because a certificate cannot be passed on without its key.

use std::process::Stdio;
use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_base::Error;
use brownout_proxy::tls::Identity;
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::file::{Cluster, Exec};
use crate::settings::at;
use crate::targets::Pem;

/// Long enough to log in through a browser.
const TIMEOUT: Duration = Duration::from_secs(120);
const SHORTEST_RENEWAL: Duration = Duration::from_secs(1);

pub(super) struct Plugin {
    exec: Exec,
    request: String,
    place: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Credential {
    pub token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<String>,
}

impl Plugin {
    pub fn new(exec: Exec, cluster: &Cluster, authorities: Option<&Pem>, place: String) -> Self {
        let mut spec = json!({"interactive": false});
        if exec.provide_cluster_info == Some(true) {
            let own = cluster
                .extensions
                .iter()
                .find(|extension| extension["name"] == "client.authentication.k8s.io/exec");
            spec["cluster"] = json!({
                "server": cluster.server,
                "tls-server-name": cluster.tls_server_name,
                "certificate-authority-data": authorities.map(|pem| BASE64_STANDARD.encode(&pem.bytes)),
                "config": own.map(|extension| &extension["extension"]),
            });
        }
        let request =
            json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec})
                .to_string();
        Self { exec, request, place }
    }

    pub async fn run(&self) -> Result<Credential, Error> {
        #[derive(Deserialize)]
        struct Answer {
            status: Credential,
        }
        let Exec { command, args, env, install_hint, .. } = &self.exec;
        let failed = |cause: String| format!("{}: the plugin `{command}` {cause}", self.place);
        let mut process = Command::new(command);
        process
            .args(args)
            .envs(env.iter().map(|variable| (&variable.name, &variable.value)))
            .env("KUBERNETES_EXEC_INFO", &self.request);
        let child = process
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| {
                Error::invalid(
                    failed(format!("cannot be started: {error}")),
                    if install_hint.is_empty() {
                        "install it, or correct `command`"
                    } else {
                        install_hint
                    },
                )
            })?;
        let log_in = "run `kubectl version` with this kubeconfig, and log in if it asks";
        let output = match tokio::time::timeout(TIMEOUT, child.wait_with_output()).await {
            Ok(Ok(output)) if output.status.success() => output.stdout,
            Ok(Ok(output)) => {
                return Err(Error::environment(
                    failed(format!("failed ({})", output.status)),
                    log_in,
                ));
            }
            _ => {
                return Err(Error::environment(
                    failed(format!("gave no answer in {} s", TIMEOUT.as_secs())),
                    log_in,
                ));
            }
        };
        // The parser's own message could quote a credential.
        let answer = serde_json::from_slice::<Answer>(&output).map_err(|_| {
            Error::invalid(failed("printed no ExecCredential".into()), "check `command` and `args`")
        });
        Ok(answer?.status)
    }

    /// Runs the plugin again halfway to each expiry.
    pub async fn keep_fresh(self, mut credential: Credential, identity: Identity) {
        while let Some(expiry) = credential
            .expiration_timestamp
            .as_deref()
            .and_then(|time| humantime::parse_rfc3339_weak(time).ok())
        {
            tokio::time::sleep(
                (expiry.duration_since(SystemTime::now()).unwrap_or_default() / 2)
                    .max(SHORTEST_RENEWAL),
            )
            .await;
            match self.run().await.and_then(|renewed| Ok((renewed.identity(&self)?, renewed))) {
                Ok((Some(fresh), renewed)) => {
                    identity.renew(&fresh);
                    credential = renewed;
                }
                Ok((None, _)) => {
                    tracing::warn!("{}: the plugin gave no new certificate", self.place)
                }
                Err(error) => tracing::warn!("{error}"),
            }
        }
    }
}

impl Credential {
    pub fn secrets(&self) -> [String; 2] {
        [self.token.clone(), self.client_key_data.clone()]
    }

    pub fn identity(&self, plugin: &Plugin) -> Result<Option<Identity>, Error> {
        let identity = (!self.client_certificate_data.is_empty())
            .then(|| Identity::from_pem(&self.client_certificate_data, &self.client_key_data));
        identity.transpose().map_err(at(format!("{}: the plugin's answer", plugin.place)))
    }
}
