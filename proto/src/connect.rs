//! Dials the control service.

use std::path::Path;
use std::time::Duration;

use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use crate::Error;
use crate::v1::control_client::ControlClient;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7474";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A frozen server should be an error, not a wait without end.
const KEEPALIVE: Duration = Duration::from_secs(10);

/// The generated client, with the token added to each call.
pub type Control = ControlClient<InterceptedService<Channel, Token>>;

/// Credentials for the control service. Certificates and keys are PEM text.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Access {
    pub token: Option<String>,
    /// Turns TLS on, and verifies the server.
    pub authority: Option<Vec<u8>>,
    pub certificate_and_key: Option<(Vec<u8>, Vec<u8>)>,
}

#[derive(Clone)]
pub struct Token(Option<MetadataValue<Ascii>>);

impl Interceptor for Token {
    fn call(
        &mut self,
        mut request: tonic::Request<()>,
    ) -> Result<tonic::Request<()>, tonic::Status> {
        if let Some(token) = &self.0 {
            request.metadata_mut().insert("authorization", token.clone());
        }
        Ok(request)
    }
}

/// The path of a `unix:PATH` address.
pub fn unix_path(address: &str) -> Option<&Path> {
    address.strip_prefix("unix:").map(|path| Path::new(path.strip_prefix("//").unwrap_or(path)))
}

/// `address` is `HOST:PORT` or `unix:PATH`.
pub async fn connect(address: &str, access: &Access) -> Result<Control, Error> {
    let token = access.token.as_ref().map(|token| format!("Bearer {token}").parse()).transpose();
    let token = token.map_err(|_| Error::Settings("the token must be one line of ASCII".into()))?;
    let endpoint = endpoint(address, access)?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE);
    let channel = match unix_path(address).map(Path::to_owned) {
        Some(path) => {
            let dial = move |_| {
                let connecting = tokio::net::UnixStream::connect(path.clone());
                async move { connecting.await.map(hyper_util::rt::TokioIo::new) }
            };
            endpoint.connect_with_connector(tower::service_fn(dial)).await
        }
        None => endpoint.connect().await,
    };
    let channel = channel.map_err(|error| Error::Unreachable {
        address: address.into(),
        cause: root_cause(&error),
    })?;
    Ok(ControlClient::with_interceptor(channel, Token(token)).max_decoding_message_size(64 << 20))
}

fn endpoint(address: &str, access: &Access) -> Result<Endpoint, Error> {
    let host = if unix_path(address).is_some() { "localhost:0" } else { address };
    let scheme = if access.authority.is_some() { "https" } else { "http" };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{host}"))
        .ok()
        .filter(|endpoint| endpoint.uri().port().is_some());
    let endpoint = endpoint
        .ok_or_else(|| Error::Settings(format!("`{address}` is not HOST:PORT or unix:PATH")))?;
    let Some(authority) = &access.authority else {
        return access.certificate_and_key.as_ref().map_or(Ok(endpoint), |_| {
            Err(Error::Settings("a client certificate needs the server's authority too".into()))
        });
    };
    let mut tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority));
    if let Some((certificate, key)) = &access.certificate_and_key {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    let name = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    endpoint.tls_config(tls.domain_name(name)).map_err(|error| {
        Error::Settings(format!("the TLS settings are unusable: {}", root_cause(&error)))
    })
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
