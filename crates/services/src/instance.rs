//! One server of a service, from its start and its `setup` to its end.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::Fields;
use brownout_conductor::set_environment;
use brownout_host::process::{Environment, Group, Scratch, cannot_start, find_program};
use brownout_net::Upstream;
use brownout_profiles::{Address, Host};
use brownout_project::services::{Backend, Service};
use brownout_project::targets::variable_name;
use brownout_server::Server;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::replies::Replies;

/// For a server to listen, and for `setup` and `state` to end.
const PATIENCE: Duration = Duration::from_secs(90);
const PROBE_EVERY: Duration = Duration::from_millis(25);
const STOP_GRACE: Duration = Duration::from_secs(1);
const LAST_LINES: usize = 6;
const MAX_PRINTED_BYTES: u64 = 1 << 20;

/// What all servers of one run share.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub server: Arc<Server>,
    /// It leads to the run's own cluster.
    pub environment: Environment,
    /// Ends the run with no verdict.
    pub failures: mpsc::Sender<Error>,
}

/// Dropping it kills its server.
pub(crate) struct Instance {
    service: Arc<Service>,
    surroundings: Surroundings,
    pub address: Address,
    pub upstream: Upstream,
    placeholders: Vec<(&'static str, String)>,
    stop: CancellationToken,
    life: tokio::sync::Mutex<Option<AbortOnDropHandle<()>>>,
    folder: Scratch,
}

pub(crate) fn program(service: &Service, words: &[String]) -> Result<PathBuf, Error> {
    let name = words.first().map_or("", String::as_str);
    let found =
        find_program(if name.contains('/') { service.folder.join(name) } else { name.into() });
    found.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
        Error::invalid(
            format!("the service `{}` cannot start: there is no program `{name}`", service.name),
            "install it, or name it as ./NAME if it is beside the project file",
        )
    })
}

impl Instance {
    /// It listens on return, and `setup` has run.
    pub async fn start(
        service: &Arc<Service>,
        pod: Option<&Value>,
        surroundings: &Surroundings,
    ) -> Result<Self, Error> {
        let folder = Scratch::new()?;
        let (own_folder, socket) = (folder.path().join("data"), folder.path().join("socket"));
        std::fs::create_dir(&own_folder).map_err(cannot_start)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(cannot_start)?;
        let free_port = listener.local_addr().map_err(cannot_start)?.port();
        let wants_socket = |words: &[String]| {
            words.iter().chain(service.env.values()).any(|it| it.contains("{socket}"))
        };
        let address = match &service.backend {
            Backend::Upstream { address, .. } => address.clone(),
            Backend::Command(words) if wants_socket(words) => {
                Address { host: Host::Socket(socket.display().to_string()), zone: None, port: None }
            }
            _ => Address {
                host: Host::Ip(Ipv4Addr::LOCALHOST.into()),
                zone: None,
                port: Some(free_port),
            },
        };
        let port = address.port.unwrap_or(free_port);
        let upstream = match &address.host {
            Host::Socket(path) => Upstream::Socket(path.into()),
            host => Upstream::new(&host.to_string(), address.zone.as_deref(), port)
                .map_err(|error| Error::invalid(error, "`ip link` lists them"))?,
        };
        let mut placeholders = vec![
            ("{port}", port.to_string()),
            ("{socket}", socket.display().to_string()),
            ("{dir}", own_folder.display().to_string()),
        ];
        placeholders.extend(pod.iter().flat_map(|pod| {
            [("{pod}", pod.name().into()), ("{namespace}", pod.namespace().into())]
        }));
        let (service, surroundings, stop) =
            (service.clone(), surroundings.clone(), CancellationToken::new());
        let mut instance = Self {
            service,
            surroundings,
            address,
            upstream,
            placeholders,
            stop,
            life: None.into(),
            folder,
        };
        let life = match &instance.service.backend {
            Backend::Command(words) => {
                drop(listener);
                Some(instance.launch(words).await?)
            }
            Backend::Replies(file) => Some(
                Replies::read(file)?
                    .serve(listener, instance.stop.clone())
                    .map_err(cannot_start)?,
            ),
            Backend::Upstream { .. } => instance.check_reachable().await.map(|()| None)?,
        };
        instance.life = life.into();
        if let Some(script) = &instance.service.setup {
            instance.run("setup", script).await?;
        }
        Ok(instance)
    }

    async fn check_reachable(&self) -> Result<(), Error> {
        self.upstream.connect().await.map(drop).map_err(|error| {
            let cause = format!(
                "the service `{}` cannot be reached at {}: {error}",
                self.service.name, self.address
            );
            Error::environment(cause, "start it, or give a `command` that does")
        })
    }

    async fn launch(&self, words: &[String]) -> Result<AbortOnDropHandle<()>, Error> {
        let mut command = self.command(program(&self.service, words)?);
        command.args(words.iter().skip(1).map(|word| self.filled(word)));
        let name = self.service.name.clone();
        let (mut group, lines) = Group::spawn(command).await.map_err(|error| {
            Error::invalid(
                format!("the service `{name}` cannot start: {error}"),
                "check its `command`",
            )
        })?;
        let said = AbortOnDropHandle::new(tokio::spawn(lines.tail(LAST_LINES)));
        let listening = async {
            while self.upstream.connect().await.is_err() {
                sleep(PROBE_EVERY).await;
            }
        };
        let fate = tokio::select! {
            exit = group.wait() => Some(format!("it {exit}")),
            waited = timeout(PATIENCE, listening) => waited.err().map(|_| {
                format!("after {} s, nothing listens on {}", PATIENCE.as_secs(), self.address)
            }),
        };
        let (surroundings, stop) = (self.surroundings.clone(), self.stop.clone());
        if let Some(fate) = fate {
            drop(group);
            let cause = format!(
                "the service `{name}` did not start: {fate}{}",
                surroundings.quote(said).await
            );
            return Err(Error::environment(
                cause,
                "it must listen on 127.0.0.1:{port} or on {socket}, and stay in the foreground",
            ));
        }
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            let Some(exit) = stop.run_until_cancelled(group.wait()).await else {
                group.stop(STOP_GRACE).await;
                return;
            };
            let cause =
                format!("the service `{name}` {exit} in mid-run{}", surroundings.quote(said).await);
            surroundings.fail(Error::environment(
                cause,
                "no verdict is given without it; see its last words",
            ));
        })))
    }

    /// `key` is `setup` or `state`. Gives what the script prints.
    pub async fn run(&self, key: &str, script: &str) -> Result<String, Error> {
        let output = self.folder.path().join(key);
        let mut shell = self.command("/bin/sh".into());
        shell.env("BROWNOUT_OUTPUT", &output).arg("-c");
        shell.arg(format!("exec >\"$BROWNOUT_OUTPUT\"; {}", self.filled(script)));
        let (mut group, lines) = Group::spawn(shell).await.map_err(cannot_start)?;
        let said = AbortOnDropHandle::new(tokio::spawn(lines.tail(LAST_LINES)));
        let exit = timeout(PATIENCE, group.wait()).await;
        drop(group);
        let mut printed = Vec::new();
        let _ = std::fs::File::open(&output)
            .and_then(|file| file.take(MAX_PRINTED_BYTES + 1).read_to_end(&mut printed));
        let fate = match exit {
            Err(_) => format!("did not end within {} s", PATIENCE.as_secs()),
            Ok(exit) if !exit.is_success() => exit.to_string(),
            Ok(_) if key == "state" && printed.len() as u64 > MAX_PRINTED_BYTES => {
                "printed more than the limit of 1 MiB".into()
            }
            Ok(_) => return Ok(String::from_utf8_lossy(&printed).into()),
        };
        let cause = format!(
            "the `{key}` of the service `{}` {fate}{}",
            self.service.name,
            self.surroundings.quote(said).await
        );
        Err(Error::environment(
            cause,
            "make it succeed, on an empty server too; {port} is the server's port",
        ))
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        let mut environment = self.surroundings.environment.clone();
        environment.push((
            variable_name("BROWNOUT_UPSTREAM", &self.service.name),
            self.address.to_string().into(),
        ));
        environment.extend(
            self.service.env.iter().map(|(name, value)| (name.clone(), self.filled(value).into())),
        );
        set_environment(command.current_dir(&self.service.folder), &environment);
        command
    }

    fn filled(&self, text: &str) -> String {
        self.placeholders
            .iter()
            .fold(text.to_owned(), |text, (placeholder, value)| text.replace(placeholder, value))
    }

    /// A wrapper, such as a container engine's client, needs SIGTERM to take its server with it.
    pub async fn stop(&self) {
        self.stop.cancel();
        if let Some(life) = self.life.lock().await.take() {
            let _ = life.await;
        }
    }
}

impl Surroundings {
    /// The first is enough.
    pub fn fail(&self, error: Error) {
        let _ = self.failures.try_send(error);
    }

    /// The last lines of a program that has ended.
    async fn quote(&self, said: AbortOnDropHandle<Vec<String>>) -> String {
        let lines = timeout(STOP_GRACE, said).await.ok().and_then(Result::ok).unwrap_or_default();
        lines.iter().map(|line| format!("\n  | {}", self.server.redact(line))).collect()
    }
}
