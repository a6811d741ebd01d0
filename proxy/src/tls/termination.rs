//! TLS towards clients.

use std::sync::Arc;

use brownout_profiles::Mistake;
use brownout_profiles::faults::CertificateFlaw;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};

use super::{Authority, Certificates, H2, HTTP1, Identity, provider};

/// Which callers may connect.
pub enum Callers {
    /// No certificate is asked for.
    Anyone,
    /// A certificate must come from these authorities, but a caller may have none.
    Optional(Certificates),
    Required(Certificates),
    /// A caller may show any certificate whose key it holds, for the upstream to judge.
    Unchecked,
}

pub struct Termination {
    verifier: Arc<dyn ClientCertVerifier>,
    /// Without and with HTTP/2 on offer.
    configs: [Arc<ServerConfig>; 2],
    hosts: Vec<String>,
    authority: Option<Authority>,
}

impl Termination {
    /// Serves the user's own certificate.
    pub fn given(identity: Identity, callers: Callers) -> Result<Self, Mistake> {
        let builder = |authorities: Certificates| {
            WebPkiClientVerifier::builder_with_provider(authorities.roots(), provider())
        };
        let verifier = match callers {
            Callers::Anyone => Ok(WebPkiClientVerifier::no_client_auth()),
            Callers::Unchecked => Ok(Arc::new(Possession) as Arc<dyn ClientCertVerifier>),
            Callers::Optional(authorities) => builder(authorities).allow_unauthenticated().build(),
            Callers::Required(authorities) => builder(authorities).build(),
        };
        let verifier = verifier.map_err(|error| {
            Mistake::new(error.to_string(), "give the authority's own certificate")
        })?;
        let config = |h2| config(&verifier, identity.clone(), h2).map_err(Mistake::without_fix);
        let configs = [config(false)?, config(true)?];
        Ok(Self {
            verifier,
            configs,
            hosts: ["localhost", "127.0.0.1", "::1"].map(String::from).into(),
            authority: None,
        })
    }

    /// Serves a certificate for `hosts` from `authority`, which also verifies callers that have one.
    pub fn issued(authority: Authority, hosts: Vec<String>) -> Result<Self, String> {
        let callers =
            Callers::Optional(Certificates::from_pem(authority.certificate_pem().as_bytes())?);
        let given = Self::given(authority.issue_server(&hosts)?.identity()?, callers)?;
        Ok(Self { hosts, authority: Some(authority), ..given })
    }

    pub fn has_authority(&self) -> bool {
        self.authority.is_some()
    }

    pub(crate) fn config(&self, offer_h2: bool) -> Arc<ServerConfig> {
        self.configs[usize::from(offer_h2)].clone()
    }

    /// For `badCertificate`.
    pub(crate) fn flawed_config(
        &self,
        flaw: CertificateFlaw,
        offer_h2: bool,
    ) -> Result<Arc<ServerConfig>, String> {
        let pair = match (flaw, &self.authority) {
            (CertificateFlaw::UnknownAuthority, _) => {
                Authority::new("an unknown authority")?.issue_server(&self.hosts)
            }
            (CertificateFlaw::Expired, Some(authority)) => {
                authority.issue_expired_server(&self.hosts)
            }
            (CertificateFlaw::WrongName, Some(authority)) => {
                authority.issue_server(&["wrong-name.brownout.invalid".into()])
            }
            (_, None) => Err("there is no authority to sign with".into()),
        };
        config(&self.verifier, pair?.identity()?, offer_h2)
    }
}

fn config(
    verifier: &Arc<dyn ClientCertVerifier>,
    identity: Identity,
    offer_h2: bool,
) -> Result<Arc<ServerConfig>, String> {
    let builder = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let mut config =
        builder.with_client_cert_verifier(verifier.clone()).with_cert_resolver(Arc::new(identity));
    config.alpn_protocols = offer_h2
        .then_some(H2)
        .into_iter()
        .chain([HTTP1, b"http/1.0"])
        .map(<[u8]>::to_vec)
        .collect();
    Ok(Arc::new(config))
}

#[derive(Debug)]
struct Possession;

impl ClientCertVerifier for Possession {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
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
