//! A server, its private targets, and the profiles to apply to them.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::subject::Subjects;
use crate::v1::{self, apply_request};
use crate::{Access, Control, Error, Fault, Subject, connect};

/// A connection to a Brownout server. One that it started stops with the last clone and target.
#[derive(Clone)]
pub struct Brownout {
    control: Control,
    _process: Option<Arc<Child>>,
}

impl Brownout {
    /// Dials `BROWNOUT_CONTROL` if that is set. Otherwise starts `BROWNOUT_BIN`, or `brownout` from `PATH`.
    pub async fn start() -> Result<Self, Error> {
        if let Ok(address) = std::env::var("BROWNOUT_CONTROL") {
            return Self::dial(
                &address,
                &Access { token: std::env::var("BROWNOUT_TOKEN").ok(), ..Access::default() },
            )
            .await;
        }
        Self::start_binary(std::env::var_os("BROWNOUT_BIN").unwrap_or_else(|| "brownout".into()))
            .await
    }

    /// The server exits when this process does, however that ends.
    pub async fn start_binary(binary: impl AsRef<std::ffi::OsStr>) -> Result<Self, Error> {
        let not_started = |cause| {
            Error::Settings(format!(
                "cannot start {}: {cause}; install it, or set BROWNOUT_BIN",
                binary.as_ref().display()
            ))
        };
        let mut command = Command::new(&binary);
        command
            .args(["serve", "--control", "127.0.0.1:0", "--until-stdin-closes"])
            .env_remove("BROWNOUT_TOKEN");
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| not_started(error.to_string()))?;
        let mut greeting = String::new();
        if let Some(output) = &mut process.stdout {
            BufReader::new(output).read_line(&mut greeting).await?;
        }
        let greeting: serde_json::Value = serde_json::from_str(&greeting).unwrap_or_default();
        let address = greeting["control"]
            .as_str()
            .ok_or_else(|| not_started("it printed no address".into()))?;
        Ok(Self {
            control: connect(address, &Access::default()).await?,
            _process: Some(Arc::new(process)),
        })
    }

    pub async fn dial(address: &str, access: &Access) -> Result<Self, Error> {
        Ok(Self { control: connect(address, access).await?, _process: None })
    }

    /// Every RPC, as generated.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// A private target in front of a cluster. `kubeconfig` must hold its credentials inline.
    pub async fn wrap_kubeconfig(&self, kubeconfig: impl Into<Vec<u8>>) -> Result<Target, Error> {
        self.add_target(v1::AddTargetRequest {
            kubeconfig: kubeconfig.into(),
            ..Default::default()
        })
        .await
    }

    /// A private target in front of any server.
    pub async fn wrap(
        &self,
        protocol: v1::Protocol,
        upstream: impl ToString,
    ) -> Result<Target, Error> {
        let endpoints = vec![v1::Endpoint { upstream: upstream.to_string(), ..Default::default() }];
        self.add_target(v1::AddTargetRequest {
            protocol: protocol.into(),
            endpoints,
            ..Default::default()
        })
        .await
    }

    pub async fn add_target(&self, request: v1::AddTargetRequest) -> Result<Target, Error> {
        let added = self.control().add_target(request).await?.into_inner();
        let info = added.target.unwrap_or_default();
        let kubeconfig = String::from_utf8_lossy(&added.kubeconfig).into_owned();
        Ok(Target {
            brownout: self.clone(),
            info,
            kubeconfig,
            cursor: Mutex::new(0),
            subjects: Subjects::new(self.control()),
        })
    }
}

/// A listener that only this test uses. It is removed when dropped.
pub struct Target {
    brownout: Brownout,
    info: v1::Target,
    kubeconfig: String,
    cursor: Mutex<u64>,
    subjects: Subjects,
}

impl Target {
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// Where clients dial its first endpoint.
    pub fn address(&self) -> &str {
        self.info.endpoints.first().map_or("", |endpoint| &endpoint.listen)
    }

    /// The kubeconfig that leads through Brownout, for a target that was made from one.
    pub fn kubeconfig(&self) -> &str {
        &self.kubeconfig
    }

    /// Injects a profile until the guard is dropped. Every target that the profile names stands for this one.
    pub async fn hold(&self, profile: Profile) -> Result<Fault, Error> {
        let mut request = profile.0;
        request.targets.entry("*".into()).or_insert_with(|| self.name().into());
        let fault = Fault::hold(self.brownout.clone(), request, self.subjects.clone()).await?;
        self.move_cursor(Some(fault.cursor()));
        Ok(fault)
    }

    /// Waits for a matching response that came after the last `hold` or `await_response` on this target.
    pub async fn await_response(
        &self,
        wanted: v1::Match,
        timeout: Duration,
    ) -> Result<v1::Event, Error> {
        let filter = v1::EventFilter {
            target: self.name().into(),
            r#match: Some(wanted),
            ..Default::default()
        };
        let request = v1::AwaitRequest {
            cursor: self.move_cursor(None),
            filter: Some(filter),
            count: 1,
            timeout: timeout.try_into().ok(),
        };
        let mut found = self.brownout.control().r#await(request).await?.into_inner();
        self.move_cursor(Some(found.cursor));
        Ok(found.events.pop().unwrap_or_default())
    }

    fn move_cursor(&self, to: Option<u64>) -> u64 {
        let mut cursor = self.cursor.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        *cursor = to.unwrap_or(*cursor);
        *cursor
    }

    /// Starts a program as this target's subject, with `KUBECONFIG` set where there is one.
    pub async fn run(&self, command: Command) -> Result<Subject, Error> {
        self.subjects.run(command, &self.kubeconfig).await
    }

    /// Runs a task as this target's subject. A result counts as an exit, and a panic as a crash.
    /// Panics in tasks that it spawns are not seen.
    pub async fn attach<E: std::fmt::Display + Send + 'static>(
        &self,
        task: impl Future<Output = Result<(), E>> + Send + 'static,
    ) -> Subject {
        self.subjects.attach(task).await
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        let brownout = self.brownout.clone();
        let name = self.info.name.clone();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                brownout.control().remove_target(v1::RemoveTargetRequest { name }).await
            });
        }
    }
}

/// A profile, and how to apply it.
#[derive(Clone, Debug)]
pub struct Profile(v1::ApplyRequest);

impl Profile {
    pub fn builtin(name: impl Into<String>) -> Self {
        Self(v1::ApplyRequest {
            profile: Some(apply_request::Profile::Builtin(name.into())),
            ..Default::default()
        })
    }

    /// YAML or JSON.
    pub fn text(text: impl Into<String>) -> Self {
        Self(v1::ApplyRequest {
            profile: Some(apply_request::Profile::Text(text.into())),
            ..Default::default()
        })
    }

    pub fn set(mut self, param: impl Into<String>, value: impl ToString) -> Self {
        self.0.params.insert(param.into(), value.to_string());
        self
    }

    pub fn seed(mut self, seed: u64) -> Self {
        self.0.seed = Some(seed);
        self
    }

    /// The subject is one-shot.
    pub fn job(mut self) -> Self {
        self.0.job = true;
        self
    }

    /// Lets one of the profile's target names stand for another target than the one that holds it.
    pub fn with_target(mut self, name: impl Into<String>, target: &Target) -> Self {
        self.0.targets.insert(name.into(), target.name().into());
        self
    }
}
