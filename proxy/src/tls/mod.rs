//! Certificates, and the TLS of both legs.

mod authority;
mod hello;
mod identity;
mod issuer;
mod origination;
mod termination;
mod twins;

use std::sync::{Arc, LazyLock};

pub use authority::{Authority, PemPair, signing_key_pair};
use brownout_base::Error;
pub(crate) use hello::Hello;
pub use identity::Identity;
pub use issuer::Issuer;
pub use origination::{Borrowers, Loan, Origination, Trust};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
pub use termination::{Callers, Termination};
pub use twins::NodeAuthority;

pub(crate) const H2: &[u8] = b"h2";
pub(crate) const HTTP1: &[u8] = b"http/1.1";

pub(crate) fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    PROVIDER.clone()
}

/// One or more certificates.
#[derive(Clone, Debug)]
pub struct Certificates(Vec<CertificateDer<'static>>);

impl Certificates {
    pub fn from_pem(pem: &[u8]) -> Result<Self, Error> {
        let all: Vec<_> = CertificateDer::pem_slice_iter(without_bom(pem))
            .collect::<Result<_, _>>()
            .unwrap_or_default();
        if all.is_empty() || all.iter().any(|der| x509_parser::parse_x509_certificate(der).is_err())
        {
            return Err(Error::invalid(
                "it holds no valid certificate",
                "give PEM text that starts with -----BEGIN CERTIFICATE-----",
            ));
        }
        Ok(Self(all))
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.0.iter().cloned());
        Arc::new(roots)
    }
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}

/// A certificate's subject, as encoded, and its common name.
pub(crate) fn subject(certificate: &CertificateDer<'_>) -> Option<(Vec<u8>, String)> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let name = parsed.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
    Some((parsed.subject().as_raw().to_vec(), name.unwrap_or_default().to_owned()))
}
