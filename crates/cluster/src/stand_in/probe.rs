//! The container's liveness probe, run as a kubelet runs it.

use std::net::Ipv4Addr;
use std::time::Duration;

use brownout_net::Network;
use brownout_proxy::tls::{Origination, Trust};
use bytes::Bytes;
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{self as core, HTTPGetAction};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::StandIn;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Liveness {
    /// The other begins once this has succeeded.
    startup: Option<Probe>,
    liveness: Option<Probe>,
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

    /// Whether a command succeeds in the subject's place. There is no answer if only the image has its program.
    fn exec(&self, words: &[String]) -> impl Future<Output = Option<bool>> + Send;
}

impl Liveness {
    pub(super) fn of(stand_in: &StandIn) -> Self {
        let probe = |key: &str| Probe::of(stand_in.spec().get(key)?, stand_in);
        Self { startup: probe("startupProbe"), liveness: probe("livenessProbe") }
    }

    /// The program that a probe runs in the container, if one does.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.startup.iter().chain(&self.liveness).filter_map(|probe| match &probe.action {
            Action::Exec(words) => words.first().map(String::as_str),
            _ => None,
        })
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
    fn of(given: &Value, stand_in: &StandIn) -> Option<Self> {
        let given = core::Probe::deserialize(given).ok()?;
        let number = |given: Option<i32>, default: u64| {
            given.filter(|number| *number > 0).map_or(default, |number| number as u64)
        };
        Some(Self {
            initial_delay: Duration::from_secs(number(given.initial_delay_seconds, 0)),
            period: Duration::from_secs(number(given.period_seconds, 10)),
            timeout: Duration::from_secs(number(given.timeout_seconds, 1)),
            failure_threshold: number(given.failure_threshold, 3),
            action: Action::of(given, stand_in)?,
        })
    }

    async fn repeat(&self, subject: &impl Probed, until_success: bool) -> Option<String> {
        sleep(self.initial_delay).await;
        let mut ticks = tokio::time::interval(self.period);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut failures = 0;
        loop {
            ticks.tick().await;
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
        }
    }
}

impl Action {
    fn of(given: core::Probe, stand_in: &StandIn) -> Option<Self> {
        Some(if let Some(get) = given.http_get {
            Self::Http { port: stand_in.port(&json!(get.port))?, get }
        } else if let Some(grpc) = given.grpc {
            let port = stand_in.port(&json!(grpc.port))?;
            Self::Grpc { port, service: grpc.service.unwrap_or_default() }
        } else if let Some(socket) = given.tcp_socket {
            Self::Tcp { port: stand_in.port(&json!(socket.port))? }
        } else {
            Self::Exec(given.exec.and_then(|exec| exec.command).unwrap_or_default())
        })
    }

    async fn run(&self, subject: &impl Probed) -> Result<(), Failure> {
        let dial =
            async |port: u16| subject.network().dial((Ipv4Addr::LOCALHOST, port).into()).await;
        match self {
            Self::Tcp { port } => Ok(dial(*port).await.map(drop)?),
            Self::Exec(words) => match subject.exec(words).await {
                Some(false) => Err(format!("`{}` did not exit 0", words.join(" ")).into()),
                _ => Ok(()),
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
