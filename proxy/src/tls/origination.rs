//! TLS towards the real server. A caller's identity is never raised: Brownout's client certificate
//! is used only for callers that have proved a right to it.

use std::io;
use std::sync::{Arc, OnceLock};

use brownout_net::Upstream;
use brownout_profiles::Mistake;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{Certificates, Identity, NodeAuthority, provider};

const READ_BYTES: usize = 32 << 10;

/// Whom to believe about the server's certificate.
pub enum Trust {
    Authorities(Certificates),
    System,
    /// Only where a kubeconfig says `insecure-skip-tls-verify`.
    Anyone,
}

/// A client certificate, and who may borrow it.
pub struct Loan {
    pub identity: Identity,
    pub borrowers: Borrowers,
}

pub enum Borrowers {
    /// Only the caller that presents this very certificate.
    Holder(Certificates),
    /// Callers with the same subject as the lent certificate, or with one of these common names.
    SameSubjectOr(Vec<String>),
}

pub struct Origination {
    name: ServerName<'static>,
    anonymous: ClientConfig,
    loan: Option<Loan>,
    twins: Option<Arc<NodeAuthority>>,
}

impl Origination {
    /// Each caller is represented by a twin of its own certificate. The caller checks the server's names, on the server's twin.
    pub(crate) fn of_node(
        server_name: &str,
        authority: Arc<NodeAuthority>,
    ) -> Result<Self, String> {
        let mut origination = Self::new(server_name, Trust::Anyone, None)?;
        let trusted = authority.certificates();
        let verifier = Verifier {
            trusted: Some((trusted.roots(), trusted)),
            any_name: true,
            ..Verifier::default()
        };
        origination.anonymous.dangerous().set_certificate_verifier(Arc::new(verifier));
        Ok(Self { twins: Some(authority), ..origination })
    }

    /// The certificate that a server shows for a name, even if it then turns an anonymous client away.
    pub(crate) async fn certificate_of(
        upstream: &Upstream,
        server_name: &str,
    ) -> Result<CertificateDer<'static>, String> {
        let mut origination = Self::new(server_name, Trust::Anyone, None)?;
        let verifier = Arc::new(Verifier::default());
        origination.anonymous.dangerous().set_certificate_verifier(verifier.clone());
        let probe = async { origination.connect(upstream.connect().await?, &[], None).await };
        let outcome = tokio::time::timeout(std::time::Duration::from_secs(30), probe)
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()));
        verifier
            .first_seen
            .get()
            .cloned()
            .ok_or_else(|| outcome.err().map(|error| error.to_string()).unwrap_or_default())
    }

    pub fn new(server_name: &str, trust: Trust, loan: Option<Loan>) -> Result<Self, Mistake> {
        let name = ServerName::try_from(server_name.to_owned()).map_err(|_| {
            Mistake::new(
                format!("`{server_name}` is not a server name"),
                "give a DNS name or an IP address",
            )
        })?;
        let trusted = match trust {
            Trust::Authorities(authorities) => Some(authorities),
            Trust::System => Some(Certificates(rustls_native_certs::load_native_certs().certs)),
            Trust::Anyone => None,
        };
        let verifier = Arc::new(Verifier {
            trusted: trusted.map(|trusted| (trusted.roots(), trusted)),
            ..Verifier::default()
        });
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(Mistake::without_fix)?;
        let mut anonymous =
            builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
        // A resumed session would carry one caller's identity over to the next.
        anonymous.resumption = Resumption::disabled();
        Ok(Self { name, anonymous, loan, twins: None })
    }

    /// The identity to use for a caller that has proved to hold this certificate. Before a loan, it must be verified too.
    pub(crate) fn identity_for(&self, caller: &CertificateDer<'_>) -> Option<Identity> {
        if let Some(authority) = &self.twins {
            return authority.twin(caller);
        }
        let loan = self.loan.as_ref()?;
        let entitled = match &loan.borrowers {
            Borrowers::Holder(holder) => {
                holder.0.first().is_some_and(|holder| holder.as_ref() == caller.as_ref())
            }
            Borrowers::SameSubjectOr(names) => {
                let ((subject, name), (lent_subject, _)) =
                    super::subject(caller).zip(loan.identity.subject())?;
                subject == lent_subject || names.contains(&name)
            }
        };
        entitled.then(|| loan.identity.clone())
    }

    /// For Brownout's own requests and probes, never for a caller.
    pub(crate) fn own_identity(&self) -> Option<&Identity> {
        self.loan.as_ref().map(|loan| &loan.identity)
    }

    pub async fn connect(
        &self,
        socket: TcpStream,
        protocols: &[&[u8]],
        identity: Option<&Identity>,
    ) -> io::Result<TlsStream<BufReader<TcpStream>>> {
        let mut config = self.anonymous.clone();
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        if let Some(identity) = identity {
            config.client_auth_cert_resolver = Arc::new(identity.clone());
        }
        // rustls asks for 4 KiB at a time.
        let socket = BufReader::with_capacity(READ_BYTES, socket);
        TlsConnector::from(Arc::new(config)).connect(self.name.clone(), socket).await
    }
}

impl Identity {
    pub(crate) fn common_name(&self) -> Option<String> {
        self.subject().map(|(_, name)| name)
    }
}

/// The usual checks, except that a certificate which is itself trusted needs no chain, as in Go.
#[derive(Debug, Default)]
struct Verifier {
    trusted: Option<(Arc<RootCertStore>, Certificates)>,
    any_name: bool,
    first_seen: OnceLock<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.first_seen.get_or_init(|| leaf.clone().into_owned());
        if let Some((roots, trusted)) = &self.trusted {
            let parsed = ParsedCertificate::try_from(leaf)?;
            if !trusted.0.iter().any(|known| known.as_ref() == leaf.as_ref()) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    roots,
                    intermediates,
                    now,
                    provider().signature_verification_algorithms.all,
                )?;
            } else if !x509_parser::parse_x509_certificate(leaf)
                .is_ok_and(|(_, leaf)| leaf.validity().is_valid())
            {
                return Err(CertificateError::Expired.into());
            }
            if !self.any_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signed, &provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signed, &provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
