//! A certificate chain with its private key.

use std::sync::{Arc, Mutex};

use brownout_base::lock;
use brownout_profiles::Mistake;
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::{Certificates, provider, without_bom};

/// Clones share one certificate, which can be renewed.
#[derive(Clone, Debug)]
pub struct Identity(Arc<Mutex<Arc<CertifiedKey>>>);

impl Identity {
    /// Errors are about the key.
    pub fn new(chain: Certificates, key_pem: &[u8]) -> Result<Self, Mistake> {
        let key = PrivateKeyDer::from_pem_slice(without_bom(key_pem)).map_err(|_| {
            Mistake::new(
                "it holds no private key",
                "give an unencrypted PEM key (PKCS#8, PKCS#1 or SEC1)",
            )
        })?;
        let key = provider().key_provider.load_private_key(key).map_err(|error| {
            Mistake::new(error.to_string(), "use RSA of 2048 bits or more, ECDSA or Ed25519")
        })?;
        // rustls's own check cannot read X.509 version 1, which `openssl x509 -req` writes and Go accepts.
        let leaf = chain.0.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
        if leaf
            .zip(key.public_key())
            .is_some_and(|((_, leaf), public)| leaf.public_key().raw != public.as_ref())
        {
            return Err(Mistake::new(
                "the key does not belong to the certificate",
                "give the key that the certificate was issued for",
            ));
        }
        Ok(Self(Arc::new(Mutex::new(Arc::new(CertifiedKey::new(chain.0, key))))))
    }

    pub fn from_pem(chain: &str, key: &str) -> Result<Self, Mistake> {
        Self::new(Certificates::from_pem(chain.as_bytes())?, key.as_bytes())
    }

    /// New connections use `renewed` from now on.
    pub fn renew(&self, renewed: &Self) {
        let renewed = renewed.current();
        *lock(&self.0) = renewed;
    }

    pub(super) fn current(&self) -> Arc<CertifiedKey> {
        lock(&self.0).clone()
    }

    pub(super) fn subject(&self) -> Option<(Vec<u8>, String)> {
        super::subject(self.current().cert.first()?)
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}
