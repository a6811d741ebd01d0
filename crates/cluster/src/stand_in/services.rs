//! The API server's way to Services. It asks for each by HTTP CONNECT, and only those that select the stand-in answer.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use brownout_net::Network;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use ipnet::Ipv4Net;
use tokio::net::{TcpStream, UnixListener};

use super::StandIn;
use crate::{Client, Collection, Fields, node};

pub(crate) const SERVICE_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 24);

/// The Service `kubernetes` has the range's first address.
pub const APISERVER_SERVICE: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1)), 443);

/// Whether a Service or a pod of the local cluster may have it. A dial to one must not reach a real host.
pub fn is_cluster_address(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V4(ip) if SERVICE_RANGE.contains(&ip) || node::POD_RANGE.contains(&ip))
}

/// The socket's path is relative to the API server's folder.
pub(crate) const EGRESS_CONFIG: &str = "\
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection:
      proxyProtocol: HTTPConnect
      transport: {uds: {udsName: egress.sock}}
";

/// `pod` is the stand-in, and the network that it listens in.
pub(crate) async fn serve_egress(
    listener: UnixListener,
    client: Client,
    pod: Option<(StandIn, Network)>,
) {
    loop {
        let Ok((caller, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let client = client.clone();
        let pod = pod.clone();
        let service =
            hyper::service::service_fn(move |request| tunnel(request, client.clone(), pod.clone()));
        let connection = hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(caller), service);
        tokio::spawn(connection.with_upgrades());
    }
}

async fn tunnel(
    request: Request<Incoming>,
    client: Client,
    pod: Option<(StandIn, Network)>,
) -> Result<Response<Empty<Bytes>>, http::Error> {
    let wanted = request.uri().authority().and_then(|authority| authority.as_str().parse().ok());
    let dialed = match pod.zip(wanted) {
        Some(((stand_in, network), wanted)) => dial(wanted, &client, &stand_in, &network).await,
        None => None,
    };
    let Some(mut server) = dialed else {
        return Response::builder().status(StatusCode::SERVICE_UNAVAILABLE).body(Empty::new());
    };
    tokio::spawn(async move {
        let mut caller = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        tokio::io::copy_bidirectional(&mut caller, &mut server).await.ok()
    });
    Ok(Response::new(Empty::new()))
}

async fn dial(
    wanted: SocketAddr,
    client: &Client,
    stand_in: &StandIn,
    network: &Network,
) -> Option<TcpStream> {
    let services = Collection::new("v1", "services", stand_in.pod.namespace());
    let services = client.get(services.path()).await.ok()??;
    let ip = wanted.ip().to_string();
    let service =
        services.items("/items").iter().find(|service| service.text("/spec/clusterIP") == ip)?;
    let port = stand_in.port_behind(service, wanted.port().into())?;
    network.dial((Ipv4Addr::LOCALHOST, port).into()).await.ok()
}
