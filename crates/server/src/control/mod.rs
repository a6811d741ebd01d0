//! The gRPC service `brownout.v1.Control`: where it listens, and who may call it.

mod apply;
pub mod convert;
mod filter;
mod follow;
mod guard;
mod rpcs;
mod service;
mod socket;
mod targets;
mod verify;
mod work;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_proto::v1::control_server::ControlServer;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use socket::Socket;
use tonic::service::InterceptorLayer;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};
use tower::util::{MapRequestLayer, MapResponseLayer};

use crate::Server;
use crate::targets::{Pem, identity};

/// Room for a profile or a kubeconfig of the largest size.
const MAX_MESSAGE_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Options {
    /// `HOST:PORT` or `unix:PATH`.
    pub address: String,
    pub token: Option<String>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
    /// How long a caller may be frozen before its connection, and so its `Hold`, is ended.
    pub keepalive: Duration,
}

pub struct Listening {
    pub address: String,
    /// Serves until dropped.
    pub serving: BoxFuture<'static, Result<(), Error>>,
}

pub async fn listen(options: Options, server: Arc<Server>) -> Result<Listening, Error> {
    let failed = |error: &dyn std::error::Error| {
        Error::environment(format!("the control service failed: {error}"), "start Brownout again")
    };
    let mut builder = tonic::transport::Server::builder()
        .http2_keepalive_interval(Some(options.keepalive / 4))
        .http2_keepalive_timeout(Some(options.keepalive / 2));
    if let Some(tls) = tls(&options)? {
        builder = builder.tls_config(tls).map_err(|error| {
            Error::invalid(
                format!("--control-cert: {error:?}"),
                "give an X.509 version 3 certificate",
            )
        })?;
    }
    let socket =
        Socket::bind(&options.address, options.token.is_some() || options.client_ca.is_some())?;
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<ControlServer<service::Service>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(brownout_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let router = builder
        .layer(MapRequestLayer::new(guard::mark_if_open))
        .layer(InterceptorLayer::new(guard::require_token(options.token)))
        .layer(MapResponseLayer::new(guard::correct_status))
        .add_service(
            ControlServer::new(service::Service::new(server))
                .max_decoding_message_size(MAX_MESSAGE_BYTES),
        )
        .add_service(health_service)
        .add_service(reflection().build_v1().map_err(|error| failed(&error))?)
        .add_service(reflection().build_v1alpha().map_err(|error| failed(&error))?);
    let address = socket.address();
    let serving = async move {
        let served = match socket {
            Socket::Tcp(incoming, _) => router.serve_with_incoming(incoming).await,
            Socket::Unix(incoming, _file) => router.serve_with_incoming(incoming).await,
        };
        served.map_err(|error| failed(&error))
    };
    Ok(Listening { address, serving: serving.boxed() })
}

fn tls(options: &Options) -> Result<Option<ServerTlsConfig>, Error> {
    let read = |flag: &str, path: &Option<PathBuf>| {
        path.as_ref().map(|path| Pem::read(flag.into(), path)).transpose()
    };
    let cert = read("--control-cert", &options.cert)?;
    let key = read("--control-key", &options.key)?;
    let callers = read("--control-client-ca", &options.client_ca)?;
    identity(&cert, &key, "the control service", "--control-cert and --control-key")?;
    let Some((cert, key)) = cert.zip(key) else {
        return callers.map_or(Ok(None), |_| {
            Err(Error::invalid(
                "--control-client-ca needs TLS",
                "add --control-cert and --control-key",
            ))
        });
    };
    let config = ServerTlsConfig::new().identity(Identity::from_pem(cert.bytes, key.bytes));
    Ok(Some(match callers {
        Some(callers) => callers
            .certificates()
            .map(|_| config.client_ca_root(Certificate::from_pem(&callers.bytes)))?,
        None => config,
    }))
}
