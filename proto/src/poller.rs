//! Has the commands of `converges` and `holds` run on this side. The server runs none.

use std::ffi::OsString;

use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use crate::v1::{self, apply_request};
use crate::{Access, Error, program};

/// How another `brownout` process reaches the same server.
pub(crate) struct Route {
    pub binary: OsString,
    pub address: String,
    pub access: Access,
}

pub(crate) struct Poller {
    _process: Child,
    _kubeconfig: NamedTempFile,
}

impl Poller {
    /// `kubeconfig` leads past Brownout, and is empty for a target that is no cluster.
    pub async fn start(
        route: &Route,
        id: u64,
        request: &v1::ApplyRequest,
        kubeconfig: &[u8],
    ) -> Result<Self, Error> {
        if route.access.authority.is_some() {
            return Err(Error::Settings(
                "commands cannot be reported over TLS; use `brownout ctl apply` and `ctl verify`"
                    .into(),
            ));
        }
        let mut command = Command::new(&route.binary);
        command
            .args(["ctl", "--control", &route.address, "poll", &format!("--id={id}")])
            .args(request.profile.iter().map(|profile| match profile {
                apply_request::Profile::Builtin(name) => name.clone(),
                apply_request::Profile::Text(text) => format!("--text={text}"),
            }))
            .args(request.params.iter().map(|(name, value)| format!("--set={name}={value}")))
            .env("BROWNOUT_TOKEN", route.access.token.as_deref().unwrap_or_default());
        let file = NamedTempFile::new()?;
        if !kubeconfig.is_empty() {
            tokio::fs::write(&file, kubeconfig).await?;
            command.env("KUBECONFIG", file.path());
        }
        let (process, _) = program::begin(&mut command, "polling").await?;
        Ok(Self { _process: process, _kubeconfig: file })
    }
}
