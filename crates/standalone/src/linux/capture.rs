//! `serve --capture` and `cleanup`.

use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use brownout_base::Error;
use brownout_host::files::{check_writable, drafts_in};
use brownout_net::capture::{
    Cgroup, Claim, EXEMPT_GROUP, Launcher, Scope, can_reset, has_privilege, remove_leftovers,
};
use brownout_profiles::TargetShape;
use brownout_server::{Capture, CapturePlan, Server};
use futures_util::future::OptionFuture;

use super::unit::Unit;
use crate::spec::{CAPTURE_CONTROL, CAPTURE_FOLDER, CaptureSpec};
use crate::state::State;

const DEFAULT_LIMIT: Duration = Duration::from_secs(600);
pub(super) const NEEDS_ROOT: &str =
    "run it as root, or with CAP_NET_ADMIN among its ambient capabilities";
pub(super) const NEEDS_NFT: &str = "install the package `nftables`";

/// A capture that has been checked. The host is as it was.
pub struct PlannedCapture<'a> {
    spec: &'a CaptureSpec,
    plan: CapturePlan,
    scope: Scope,
    launcher: Launcher,
    unit: Option<Unit>,
    claim: Option<Claim>,
}

pub struct RunningCapture {
    capture: Capture,
    unit: Option<Unit>,
    server: Arc<Server>,
    /// Only one that was not named by the user is forgotten at the end.
    own_state: Option<State>,
    _claim: Option<Claim>,
}

pub(super) fn launcher(host_root: &Path) -> Launcher {
    Launcher { guard: &["internal", "guard"], root: host_root.into() }
}

/// The group id that lets a profile's commands reach the real servers.
pub fn exempt_group() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(EXEMPT_GROUP)
}

fn state_file() -> PathBuf {
    Path::new(CAPTURE_FOLDER).join("capture.json")
}

fn claim(hint: &str) -> Result<Claim, Error> {
    if !has_privilege() {
        return Err(Error::environment("changing nftables rules needs CAP_NET_ADMIN", NEEDS_ROOT));
    }
    Claim::take().map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            Error::environment("another Brownout is capturing on this host", hint)
        }
        _ => Error::environment(
            format!("cannot make a Unix socket: {error}"),
            "raise the limit on open files",
        ),
    })
}

impl<'a> PlannedCapture<'a> {
    pub async fn new(spec: &'a CaptureSpec) -> Result<Self, Error> {
        let plan = CapturePlan::new(&spec.ports, spec.pki.as_deref())?;
        let unit = OptionFuture::from(spec.unit.as_deref().map(Unit::find)).await.transpose()?;
        let of_unit = unit.as_ref().filter(|_| spec.uid.is_none()).map(|unit| &unit.cgroup);
        let cgroup = spec.cgroup.as_ref().or(of_unit).map(|name| {
            Cgroup::new(name).map_err(|error| match error.kind() {
                ErrorKind::Unsupported => {
                    Error::environment(error, "limit the capture with --uid instead")
                }
                _ => Error::invalid(
                    format!("the cgroup `{name}` is unusable: {error}"),
                    "give it as /proc/PID/cgroup shows it, such as /system.slice/kubelet.service",
                ),
            })
        });
        let scope =
            Scope { uid: spec.uid, cgroup: cgroup.transpose()?.flatten(), incoming: spec.incoming };
        if scope.cgroup.as_ref().is_some_and(|cgroup| !cgroup.exists()) {
            tracing::warn!("the cgroup does not exist, so nothing is captured until it does");
        }
        Ok(Self { spec, plan, scope, launcher: launcher(&spec.host_root), unit, claim: None })
    }

    pub fn shapes(&self) -> Vec<TargetShape> {
        self.plan.shapes()
    }

    pub fn rules(&self) -> String {
        self.plan.rules(self.scope.clone()).join("\n")
    }

    /// Fails if the host cannot do it. Only then does it make the folder for the control socket and the state.
    pub fn prepare(&mut self, control_address: &str) -> Result<(), Error> {
        let claim = claim("stop it first; `brownout ctl status` shows what it does")?;
        if self.launcher.find_nft().is_none() {
            return Err(Error::environment(
                "--capture needs the program `nft`, which is not on PATH",
                NEEDS_NFT,
            ));
        }
        if let Some(Err(error)) = self.spec.reset_existing.then(can_reset) {
            return Err(Error::environment(
                format!("this kernel cannot reset connections: {error}"),
                "leave out --reset-existing, and restart the clients instead",
            ));
        }
        if control_address == CAPTURE_CONTROL || self.spec.state.is_none() {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(CAPTURE_FOLDER).map_err(
                |error| {
                    Error::environment(
                        format!("cannot make {CAPTURE_FOLDER}: {error}"),
                        "run it as root, or name other places with --control and --state",
                    )
                },
            )?;
        }
        self.claim = Some(claim);
        Ok(())
    }

    /// Gives the time that is left too. With none left of a `--state` file's, nothing is captured.
    pub async fn start(
        self,
        lifetime: Option<Duration>,
        server: &Arc<Server>,
    ) -> Result<Option<(RunningCapture, Duration)>, Error> {
        let mut state =
            State::load(&self.spec.state.clone().unwrap_or_else(state_file), &self.spec.identity)?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let limit = lifetime.unwrap_or(DEFAULT_LIMIT);
        let left = state
            .capture_ends
            .map_or(limit, |end| Duration::from_secs(end).saturating_sub(now).min(limit));
        match (state.capture_ends, &self.spec.state) {
            (Some(_), Some(_)) if left.is_zero() => return Ok(None),
            (Some(_), None) if left.is_zero() => {
                return Err(Error::environment(
                    "this capture was cut off earlier, and its time limit has run out since",
                    "run `brownout cleanup`, and start it again",
                ));
            }
            (Some(_), _) => {
                tracing::info!("this capture was cut off earlier, and keeps its time limit")
            }
            (None, _) => state.capture_ends = Some((now + limit).as_secs()),
        }
        self.spec.state.iter().try_for_each(|path| check_writable("--state", path))?;
        let capture =
            Capture::start(server, self.plan, self.scope, &self.launcher, self.spec.reset_existing)
                .await?;
        state.save()?;
        tracing::info!(
            "capturing for at most {}",
            humantime::format_duration(Duration::from_secs(left.as_secs_f64().ceil() as u64))
        );
        let own_state = self.spec.state.is_none().then_some(state);
        Ok(Some((
            RunningCapture {
                capture,
                unit: self.unit,
                server: server.clone(),
                own_state,
                _claim: self.claim,
            },
            left,
        )))
    }
}

impl RunningCapture {
    /// Returns only when the rules have been lost.
    pub async fn keep(&mut self) -> Error {
        tokio::select! {
            error = self.capture.keep() => error,
            Some(error) = OptionFuture::from(self.unit.as_ref().map(|unit| unit.attend(&self.server))) => error,
        }
    }

    /// A capture that `may_return`, under a supervisor, keeps its time limit.
    pub async fn stop(self, may_return: bool) {
        self.capture.stop().await;
        self.own_state.iter().filter(|_| !may_return).for_each(State::forget);
        tracing::info!("the capture has ended, and its rules are gone");
    }
}

/// Gives what it removed.
pub fn cleanup(host_root: &Path) -> Result<Vec<String>, Error> {
    let claim = claim("end it with Ctrl-C or `kill`; its rules go with it, even after `kill -9`")?;
    let mut removed = remove_leftovers(&claim, &launcher(host_root)).map_err(|error| {
        Error::environment(
            format!("cannot look for leftovers: {error}"),
            "`nft list table inet brownout` shows whether there are any",
        )
    })?;
    let socket = brownout_proto::unix_path(CAPTURE_CONTROL).map(Path::to_path_buf);
    for path in [state_file()].into_iter().chain(socket).chain(drafts_in(Path::new(CAPTURE_FOLDER)))
    {
        match std::fs::remove_file(&path) {
            Ok(()) => removed.push(path.display().to_string()),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                return Err(Error::environment(
                    format!("cannot remove {}: {error}", path.display()),
                    "run it as root",
                ));
            }
        }
    }
    let _ = std::fs::remove_dir(CAPTURE_FOLDER);
    Ok(removed)
}
