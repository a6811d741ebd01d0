//! A server, its private targets, and the profiles to apply to them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::process::{Child, Command};

use crate::poller::Route;
use crate::subject::Subjects;
use crate::v1::{self, apply_request};
use crate::work::{REHEARSAL, Supply};
use crate::{Access, Control, Error, Fault, Subject, connect, program};

/// A connection to a Brownout server. One that it started stops with the last clone and target.
#[derive(Clone)]
pub struct Brownout {
    control: Control,
    pub(crate) route: Arc<Route>,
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
        Self::start_binary(program::binary()).await
    }

    /// The server exits when this process does, however that ends.
    pub async fn start_binary(binary: impl AsRef<std::ffi::OsStr>) -> Result<Self, Error> {
        let mut command = Command::new(&binary);
        command
            .args(["serve", "--control", "127.0.0.1:0", "--until-stdin-closes"])
            .env_remove("BROWNOUT_TOKEN");
        let (process, address) = program::begin(&mut command, "control").await?;
        let route = Route { binary: binary.as_ref().into(), address, access: Access::default() };
        Self::along(route, Some(process)).await
    }

    pub async fn dial(address: &str, access: &Access) -> Result<Self, Error> {
        let route =
            Route { binary: program::binary(), address: address.into(), access: access.clone() };
        Self::along(route, None).await
    }

    async fn along(route: Route, process: Option<Child>) -> Result<Self, Error> {
        let control = connect(&route.address, &route.access).await?;
        Ok(Self { control, route: Arc::new(route), _process: process.map(Arc::new) })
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
        let direct_kubeconfig = request.kubeconfig.clone();
        let added = self.control().add_target(request).await?.into_inner();
        let info = added.target.unwrap_or_default();
        let kubeconfig = String::from_utf8_lossy(&added.kubeconfig).into_owned();
        Ok(Target {
            brownout: self.clone(),
            info,
            kubeconfig,
            direct_kubeconfig,
            supply: None,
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
    /// It leads past Brownout, for the commands of profiles.
    direct_kubeconfig: Vec<u8>,
    supply: Option<Supply>,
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
        let mut fault = Fault::hold(
            self.brownout.clone(),
            request,
            self.subjects.clone(),
            &self.direct_kubeconfig,
        )
        .await?;
        fault.supply.clone_from(&self.supply);
        self.move_cursor(Some(fault.cursor()));
        Ok(fault)
    }

    /// Lets `verify` decide `reconciles`, which most built-in profiles expect.
    ///
    /// `give(name)` must create an object of that name, not through Brownout. The subject has acted
    /// once it writes to an object whose name or namespace contains the name. Call this while the
    /// subject runs, and before `hold`. It gives work once, and is [`Error::NotPassed`] if the
    /// subject ignores work even with no faults.
    pub async fn supply_work<Giving, Given, E>(
        &mut self,
        give: impl Fn(String) -> Giving + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        Giving: Future<Output = Result<Given, E>> + Send + 'static,
        E: std::fmt::Display,
    {
        let supply = Supply {
            is_rehearsed: false,
            give: Arc::new(move |name| {
                let giving = give(name);
                Box::pin(async { giving.await.map(drop).map_err(|error| error.to_string()) })
            }),
        };
        let mut trial = self.hold(Profile::text(REHEARSAL)).await?;
        trial.supply = Some(supply.clone());
        trial.verify(Duration::ZERO).await?;
        self.supply = Some(Supply { is_rehearsed: true, ..supply });
        Ok(())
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
