//! The container's liveness probe, run as a kubelet runs it.

use std::net::Ipv4Addr;
use std::time::Duration;

use brownout_host::process::find_program;
use brownout_net::Network;
use brownout_proxy::tls::{Origination, Trust};
use bytes::Bytes;
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{self as core, HTTPGetAction};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout};
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::StandIn;
use super::environment::expand;
use crate::Fields;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Liveness {
    /// The other begins once this has succeeded.
    startup: Option<Probe>,
    liveness: Option<Probe>,
    not_run: Vec<NotRun>,
}

/// Why a probe is left out.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotRun {
    #[error("a probe is not run, since only the image has `{0}`")]
    NoProgram(String),
    #[error("a probe is not run, since its pod has no port {0}")]
    NoPort(Value),
    #[error("a probe is not run, since it is malformed: {0}")]
    Malformed(String),
}

struct Probe {
    action: Action,
    initial_delay: Duration,
    period: Duration,
    timeout: Duration,
    failure_threshold: u64,
}

enum Action {
    Http { port: u16, get: HTTPGetAction },
    Tcp { port: u16 },
    Grpc { port: u16, service: String },
    Exec(Vec<String>),
}

/// How to reach the subject.
pub trait Probed {
    fn network(&self) -> &Network;

    /// On the subject's clock, which then waits for as long as the result is kept.
    fn sleep(&self, length: Duration) -> impl Future<Output = impl Send> + Send;

    /// Whether a command exits 0 in the subject's place.
    fn exec(&self, words: &[String]) -> impl Future<Output = std::io::Result<bool>> + Send;
}

impl Liveness {
    pub(super) fn of(stand_in: &StandIn) -> Self {
        let mut not_run = Vec::new();
        let mut probe = |key: &str| {
            Probe::of(stand_in.spec().get(key)?, stand_in).map_err(|why| not_run.push(why)).ok()
        };
        let startup = probe("startupProbe");
        let liveness = probe("livenessProbe");
        Self { startup, liveness, not_run }
    }

    /// These give no result, which the user must be told. Without its startup probe, the other begins at once.
    pub fn not_run(&self) -> &[NotRun] {
        &self.not_run
    }

    /// Returns when a kubelet would restart the container, with the reason.
    pub async fn failure(&self, subject: &impl Probed) -> String {
        if let Some(startup) = &self.startup
            && let Some(failure) = startup.repeat(subject, true).await
        {
            return format!("its startup probe {failure}");
        }
        match &self.liveness {
            Some(liveness) => liveness.repeat(subject, false).await.unwrap_or_default(),
            None => std::future::pending().await,
        }
    }
}

impl Probe {
    fn of(given: &Value, stand_in: &StandIn) -> Result<Self, NotRun> {
        let given =
            core::Probe::deserialize(given).map_err(|it| NotRun::Malformed(it.to_string()))?;
        let number = |given: Option<i32>, default: u64| {
            given.filter(|number| *number > 0).map_or(default, |number| number as u64)
        };
        Ok(Self {
            initial_delay: Duration::from_secs(number(given.initial_delay_seconds, 0)),
            period: Duration::from_secs(number(given.period_seconds, 10)),
            timeout: Duration::from_secs(number(given.timeout_seconds, 1)),
            failure_threshold: number(given.failure_threshold, 3),
            action: Action::of(given, stand_in)?,
        })
    }

    async fn repeat(&self, subject: &impl Probed, until_success: bool) -> Option<String> {
        let (mut pause, mut failures) = (self.initial_delay, 0);
        loop {
            let _hold = subject.sleep(pause).await;
            let began = Instant::now();
            let late = |_| Err(format!("no answer in {} s", self.timeout.as_secs()).into());
            match timeout(self.timeout, self.action.run(subject)).await.unwrap_or_else(late) {
                Ok(()) if until_success => return None,
                Ok(()) => failures = 0,
                Err(_) if failures + 1 < self.failure_threshold => failures += 1,
                Err(last) => {
                    let times = brownout_base::count(failures as usize + 1, "time", "times");
                    return Some(format!("failed {times} in a row, last with: {last}"));
                }
            }
            pause = self.period.saturating_sub(began.elapsed());
        }
    }
}

impl Action {
    fn of(given: core::Probe, stand_in: &StandIn) -> Result<Self, NotRun> {
        let port = |port: Value| stand_in.port(&port).ok_or(NotRun::NoPort(port));
        if let Some(get) = given.http_get {
            return Ok(Self::Http { port: port(json!(get.port))?, get });
        }
        if let Some(grpc) = given.grpc {
            let service = grpc.service.unwrap_or_default();
            return Ok(Self::Grpc { port: port(json!(grpc.port))?, service });
        }
        if let Some(socket) = given.tcp_socket {
            return Ok(Self::Tcp { port: port(json!(socket.port))? });
        }
        let words = given.exec.and_then(|exec| exec.command).unwrap_or_default();
        // A kubelet fills in only what the manifest itself says, and `valueFrom` says nothing.
        let given = stand_in.spec().items("/env").iter();
        let given = given.map(|it| (it.text("/name").into(), it.text("/value").into())).collect();
        let words = Vec::from_iter(words.iter().map(|word| expand(word, &given)));
        let program = words.first().cloned().unwrap_or_default();
        find_program(&program).map(|_| Self::Exec(words)).ok_or(NotRun::NoProgram(program))
    }

    async fn run(&self, subject: &impl Probed) -> Result<(), Failure> {
        let dial =
            async |port: u16| subject.network().dial((Ipv4Addr::LOCALHOST, port).into()).await;
        match self {
            Self::Tcp { port } => Ok(dial(*port).await.map(drop)?),
            Self::Exec(words) => match subject.exec(words).await {
                Ok(true) => Ok(()),
                Ok(false) => Err(format!("`{}` did not exit 0", words.join(" ")).into()),
                Err(error) => Err(format!("`{}` did not start: {error}", words.join(" ")).into()),
            },
            Self::Grpc { port, service } => check_health(dial(*port).await?, service).await,
            Self::Http { port, get } => {
                let request = request(get, *port)?;
                let socket = dial(*port).await?;
                if get.scheme.as_deref() != Some("HTTPS") {
                    return send(socket, request).await;
                }
                let tls = Origination::new("localhost", Trust::Anyone, None)?;
                send(tls.connect(socket, &[b"http/1.1"], None).await?, request).await
            }
        }
    }
}

fn request(get: &HTTPGetAction, port: u16) -> http::Result<http::Request<Empty<Bytes>>> {
    let path = get.path.as_deref().unwrap_or_default().trim_start_matches('/');
    let mut request = http::Request::get(format!("/{path}")).header("user-agent", "kube-probe/1");
    let headers = get.http_headers.as_deref().unwrap_or_default();
    for header in headers {
        request = request.header(&header.name, &header.value);
    }
    if !headers.iter().any(|header| header.name.eq_ignore_ascii_case("host")) {
        request = request.header("host", format!("127.0.0.1:{port}"));
    }
    request.body(Empty::new())
}

async fn send(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    request: http::Request<Empty<Bytes>>,
) -> Result<(), Failure> {
    let title = format!("GET {}", request.uri());
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    let exchange =
        async move { sender.send_request(request).await.map(|response| response.status()) };
    match tokio::join!(exchange, connection).0? {
        status if status.is_success() || status.is_redirection() => Ok(()),
        status => Err(format!("{title} gave {status}").into()),
    }
}

async fn check_health(socket: tokio::net::TcpStream, service: &str) -> Result<(), Failure> {
    let mut socket = Some(TokioIo::new(socket));
    let connector =
        tower::service_fn(move |_| std::future::ready(socket.take().ok_or("it hung up")));
    let channel =
        Endpoint::from_static("http://localhost").connect_with_connector(connector).await?;
    let reply =
        HealthClient::new(channel).check(HealthCheckRequest { service: service.into() }).await;
    match reply.map(|reply| reply.get_ref().status()) {
        Ok(ServingStatus::Serving) => Ok(()),
        _ => Err("its gRPC health is not SERVING".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A command's last word says how it ends.
    #[derive(Default)]
    struct Subject(Network);

    impl Probed for Subject {
        async fn sleep(&self, length: Duration) -> impl Send {
            tokio::time::sleep(length).await
        }

        fn network(&self) -> &Network {
            &self.0
        }

        async fn exec(&self, words: &[String]) -> std::io::Result<bool> {
            assert_eq!(words[0], "sh", "only a program that is there is run");
            words[1].parse().map_err(|_| std::io::Error::other("no memory"))
        }
    }

    fn liveness(startup: Value, liveness: Value) -> Liveness {
        let container = json!({"name": "c", "env": [{"name": "WELL", "value": "true"}], "startupProbe": startup, "livenessProbe": liveness});
        let pod = json!({"spec": {"containers": [container]}});
        Liveness::of(&StandIn { pod, container: "c".into() })
    }

    fn exec(program: &str, ending: &str) -> Value {
        json!({"exec": {"command": [program, ending]}})
    }

    async fn failure(liveness: &Liveness) -> Option<String> {
        timeout(Duration::from_secs(3600), liveness.failure(&Subject::default())).await.ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_probe_that_cannot_run_is_named_and_gives_no_result() {
        let probes = liveness(json!({"tcpSocket": {"port": "web"}}), exec("/no/probe", "false"));
        assert_eq!(
            probes.not_run(),
            [NotRun::NoPort("web".into()), NotRun::NoProgram("/no/probe".into())]
        );
        assert_eq!(failure(&probes).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_missing_startup_probe_hides_no_failure_of_the_other() {
        let probes = liveness(exec("/no/probe", "true"), exec("sh", "false"));
        assert_eq!(probes.not_run(), [NotRun::NoProgram("/no/probe".into())]);
        let said = "failed 3 times in a row, last with: `sh false` did not exit 0";
        assert_eq!(failure(&probes).await.unwrap(), said);
    }

    #[tokio::test(start_paused = true)]
    async fn a_program_that_does_not_start_has_failed() {
        let probes = liveness(exec("sh", "never"), exec("sh", "true"));
        let said = "its startup probe failed 3 times in a row, last with: `sh never` did not start: no memory";
        assert_eq!(failure(&probes).await.unwrap(), said);
        assert_eq!(failure(&liveness(exec("sh", "true"), exec("sh", "$(WELL)"))).await, None);
    }

    #[tokio::test]
    async fn only_serving_is_a_healthy_grpc_status() {
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_service_status("ill", tonic_health::ServingStatus::NotServing).await;
        let incoming =
            tonic::transport::server::TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let port = incoming.local_addr().unwrap().port();
        tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(health, incoming));
        for (service, is_healthy) in [("", true), ("ill", false), ("unknown", false)] {
            let result =
                Action::Grpc { port, service: service.into() }.run(&Subject::default()).await;
            assert_eq!(result.is_ok(), is_healthy, "{service}: {result:?}");
        }
    }
}
