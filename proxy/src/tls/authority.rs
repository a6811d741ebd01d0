//! A certificate authority of Brownout's own.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

use super::Identity;

const LIFETIME: Duration = Duration::days(365);
/// For clients whose clocks run behind.
const BACKDATED: Duration = Duration::days(2);

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

pub struct PemPair {
    pub certificate: String,
    pub key: String,
}

impl PemPair {
    pub fn identity(&self) -> Result<Identity, String> {
        Ok(Identity::from_pem(&self.certificate, &self.key)?)
    }
}

impl Authority {
    pub fn new(name: &str) -> Result<Self, String> {
        Self::with_key(name, &new_key()?.serialize_pem())
    }

    /// Whoever trusts an earlier authority of this name and key trusts this one too.
    pub fn with_key(name: &str, key_pem: &str) -> Result<Self, String> {
        let mut params = params(name, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        CertifiedIssuer::self_signed(params, KeyPair::from_pem(key_pem).map_err(failed)?)
            .map(Self)
            .map_err(failed)
    }

    pub fn certificate_pem(&self) -> String {
        self.0.pem()
    }

    /// For a server that is reached under these names or addresses.
    pub fn issue_server(&self, hosts: &[String]) -> Result<PemPair, String> {
        self.issue(params("brownout", hosts)?, ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub(crate) fn issue_expired_server(&self, hosts: &[String]) -> Result<PemPair, String> {
        let mut params = params("brownout", hosts)?;
        params.not_after = params.not_before + BACKDATED / 2;
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// For a kubeconfig that any client may read. fabric8 takes every PKCS#8 key for RSA.
    pub fn issue_portable_client(
        &self,
        user: &str,
        group: Option<&str>,
    ) -> Result<PemPair, String> {
        let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).map_err(failed)?;
        self.issue_for(&key, client_params(user, group)?, ExtendedKeyUsagePurpose::ClientAuth)
    }

    pub fn issue_client(&self, user: &str, group: Option<&str>) -> Result<PemPair, String> {
        self.issue(client_params(user, group)?, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<PemPair, String> {
        self.issue_for(&new_key()?, params, purpose)
    }

    fn issue_for(
        &self,
        key: &KeyPair,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<PemPair, String> {
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        // Python's strict verification wants it.
        params.use_authority_key_identifier_extension = true;
        Ok(PemPair {
            certificate: params.signed_by(key, &self.0).map_err(failed)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// A public and a private key in PEM, such as an API server signs tokens with.
pub fn signing_key_pair() -> Result<(String, String), String> {
    new_key().map(|key| (key.public_key_pem(), key.serialize_pem()))
}

fn params(common_name: &str, hosts: &[String]) -> Result<CertificateParams, String> {
    let mut params = CertificateParams::new(hosts).map_err(failed)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = OffsetDateTime::now_utc() - BACKDATED;
    params.not_after = params.not_before + LIFETIME;
    Ok(params)
}

fn client_params(user: &str, group: Option<&str>) -> Result<CertificateParams, String> {
    let mut params = params(user, &[])?;
    if let Some(group) = group {
        params.distinguished_name.push(DnType::OrganizationName, group);
    }
    Ok(params)
}

pub(super) fn new_key() -> Result<KeyPair, String> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(failed)
}

fn failed(error: rcgen::Error) -> String {
    format!("cannot make a certificate: {error}")
}
