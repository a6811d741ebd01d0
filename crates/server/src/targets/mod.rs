//! A target, from its description to its running listeners.

mod endpoint;
mod plan;
mod sockets;
mod spec;
#[cfg(test)]
mod tests;
mod tls;
mod token_copy;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use brownout_base::Error;
use brownout_dns::{AnswerListener, StreamEnd, serve_datagrams, serve_stream};
use brownout_journal::Endpoint;
use brownout_net::{Network, Upstream};
use brownout_profiles::{Protocol, TargetShape};
use brownout_proxy::{
    Ending, HttpPlane, HttpRoute, Link, Memory, Plane, TcpPlane, Wire, serve_endpoint,
};
use brownout_rules::{DialSwitch, Engine};
pub(crate) use endpoint::EndpointPlan;
pub use plan::{APISERVER_NAMES, TargetPlan};
use sockets::Sockets;
pub use spec::TargetSpec;
pub(crate) use tls::{Pem, TlsSettings, identity};
use token_copy::TokenCopy;
pub(crate) use token_copy::TokenFile;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

#[derive(Clone, Debug)]
pub struct TargetInfo {
    pub name: String,
    pub protocol: Protocol,
    pub endpoints: Vec<Endpoint>,
    /// For a target made from a kubeconfig: the one that its clients use.
    pub kubeconfig: Option<String>,
}

pub(crate) struct Target {
    pub info: TargetInfo,
    pub shape: TargetShape,
    pub secrets: Vec<String>,
    pub memory: Arc<Memory>,
    pub tasks: JoinSet<()>,
}

impl Target {
    pub fn start(plan: TargetPlan, engine: &Engine, traffic: &Handle) -> Result<Self, Error> {
        let _on_traffic_runtime = traffic.enter();
        let shape = plan.shape();
        let TargetPlan {
            name,
            protocol,
            endpoints: mut plans,
            client,
            token_file,
            secrets,
            renewal,
            network,
            answers,
            ..
        } = plan;
        let mut tasks = JoinSet::new();
        for plan in &mut plans {
            let Some(records) = plan.records.take() else { continue };
            let own = Sockets::bind(
                &Network::default(),
                &name,
                (Ipv4Addr::LOCALHOST, 0).into(),
                protocol,
            )?;
            plan.route.upstream = Upstream::Fixed(own.tcp.address());
            if let Some(udp) = own.udp.clone() {
                tasks.spawn(records.serve(udp, own.tcp.clone()));
            }
        }
        let sockets = plans
            .iter()
            .map(|plan| Sockets::bind(&network, &name, plan.route.listen, protocol))
            .collect::<Result<Vec<_>, _>>()?;
        let endpoint = |(plan, sockets): (&EndpointPlan, &Arc<Sockets>)| Endpoint {
            listen: sockets.tcp.address(),
            upstream: plan.address.clone(),
        };
        let endpoints: Vec<_> = plans.iter().zip(&sockets).map(endpoint).collect();
        let memory = Arc::<Memory>::default();
        let token_copy =
            token_file.map(|file| TokenCopy::make(file, memory.clone())).transpose()?;
        let kubeconfig = client.zip(endpoints.first()).map(|(client, endpoint)| {
            client(reachable(endpoint.listen), token_copy.as_ref().map(TokenCopy::path))
        });
        let switches = sockets.iter().map(|sockets| sockets.clone() as Arc<dyn DialSwitch>);
        let target =
            engine.add_target(&name, protocol, endpoints.iter().cloned().zip(switches).collect());

        for (EndpointPlan { address, route, .. }, sockets) in plans.into_iter().zip(sockets) {
            let target = target.clone();
            let listener = sockets.tcp.clone();
            let upstream = route.upstream.clone();
            if let Some(udp) = &sockets.udp {
                tasks.spawn(serve_datagrams(
                    target.clone(),
                    udp.clone(),
                    address.clone(),
                    upstream.clone(),
                    answers.clone(),
                ));
            }
            match protocol {
                Protocol::Tcp => {
                    tasks.spawn(serve_endpoint(target, listener, address, upstream, TcpPlane))
                }
                Protocol::Dns => tasks.spawn(serve_endpoint(
                    target,
                    listener,
                    address,
                    upstream,
                    DnsPlane(answers.clone()),
                )),
                _ => {
                    let plane = HttpPlane::new(HttpRoute {
                        listen: listener.address(),
                        memory: memory.clone(),
                        ..route
                    });
                    tasks.spawn(serve_endpoint(target, listener, address, upstream, plane))
                }
            };
        }
        if let Some(copy) = token_copy {
            tasks.spawn(copy.keep_fresh());
        }
        if let Some(renewal) = renewal {
            tasks.spawn(renewal);
        }
        Ok(Self {
            info: TargetInfo { name, protocol, endpoints, kubeconfig },
            shape,
            secrets,
            memory,
            tasks,
        })
    }

    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
    }
}

/// A wildcard address is reached over loopback.
fn reachable(listen: SocketAddr) -> SocketAddr {
    if listen.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, listen.port()).into() } else { listen }
}

/// DNS over TCP runs on the proxy's connections, and so has their faults too.
#[derive(Default)]
pub(crate) struct DnsPlane(AnswerListener);

impl Plane for DnsPlane {
    async fn serve(&self, client: Arc<Link>, upstream: TcpStream) -> Ending {
        match serve_stream(client.flow().clone(), Wire::new(client), upstream, self.0.clone()).await
        {
            StreamEnd::Close(reply) => Ending::Close(reply),
            StreamEnd::Reset(reply) => Ending::Reset(reply),
        }
    }
}
