//! The container's liveness probe, run as a kubelet runs it.

use std::net::Ipv4Addr;
use std::time::Duration;

use brownout_net::Network;
use brownout_proxy::tls::{Origination, Trust};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};

use super::Container;
use crate::Fields;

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
    Http { port: u16, is_tls: bool, path: String, headers: Vec<(String, String)> },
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

impl Container {
    pub fn liveness(&self) -> Liveness {
        let probe = |key: &str| {
            let probe = self.spec().get(key)?;
            let number = |key: &str, default| {
                probe[key].as_u64().filter(|number| *number > 0).unwrap_or(default)
            };
            Some(Probe {
                action: self.action(probe)?,
                initial_delay: Duration::from_secs(number("initialDelaySeconds", 0)),
                period: Duration::from_secs(number("periodSeconds", 10)),
                timeout: Duration::from_secs(number("timeoutSeconds", 1)),
                failure_threshold: number("failureThreshold", 3),
            })
        };
        Liveness { startup: probe("startupProbe"), liveness: probe("livenessProbe") }
    }

    fn action(&self, probe: &Value) -> Option<Action> {
        let port = |handler: &Value| self.stand_in.port(&handler["port"]);
        if let Some(get) = probe.get("httpGet") {
            let headers = get.items("/httpHeaders").iter();
            return Some(Action::Http {
                port: port(get)?,
                is_tls: get["scheme"] == "HTTPS",
                path: format!("/{}", get.text("/path").trim_start_matches('/')),
                headers: headers
                    .map(|header| (header.text("/name").into(), header.text("/value").into()))
                    .collect(),
            });
        }
        if let Some(grpc) = probe.get("grpc") {
            return Some(Action::Grpc { port: port(grpc)?, service: grpc.text("/service").into() });
        }
        if let Some(socket) = probe.get("tcpSocket") {
            return Some(Action::Tcp { port: port(socket)? });
        }
        Some(Action::Exec(
            probe.items("/exec/command").iter().filter_map(Value::as_str).map(Into::into).collect(),
        ))
    }
}

impl Liveness {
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
            Self::Http { port, is_tls, path, headers } => {
                let mut request = http::Request::get(path).header("user-agent", "kube-probe/1");
                for (name, value) in headers {
                    request = request.header(name, value);
                }
                if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("host")) {
                    request = request.header("host", format!("127.0.0.1:{port}"));
                }
                let request = request.body(Full::default())?;
                let socket = dial(*port).await?;
                if !is_tls {
                    return get(socket, request).await;
                }
                let tls = Origination::new("localhost", Trust::Anyone, None)?;
                get(tls.connect(socket, &[b"http/1.1"], None).await?, request).await
            }
        }
    }
}

async fn get(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    request: http::Request<Full<Bytes>>,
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

/// `grpc.health.v1.Health/Check`. Its request and its reply have one field each.
async fn check_health(socket: tokio::net::TcpStream, service: &str) -> Result<(), Failure> {
    const SERVING: [u8; 7] = [0, 0, 0, 0, 2, 0x08, 1];
    let message = prost::Message::encode_to_vec(&service.to_owned());
    let body = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let request = http::Request::post("http://localhost/grpc.health.v1.Health/Check")
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(Full::new(Bytes::from(body)))?;
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    let reply =
        Limited::new(sender.send_request(request).await?.into_body(), 1 << 10).collect().await?;
    if reply.to_bytes() == SERVING[..] {
        Ok(())
    } else {
        Err("its gRPC health is not SERVING".into())
    }
}
