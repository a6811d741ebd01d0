//! A node's authority, which makes twins: certificates that differ from the original in their key alone.
//!
//! A twin has its original's names, groups, purposes and expiry, so it can do no more than that could.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use brownout_base::{Error, lock};
use rcgen::{KeyPair, PublicKeyData};
use rustls::SignatureScheme;
use rustls::pki_types::CertificateDer;
use x509_parser::der_parser::asn1_rs::{Any, FromDer};
use x509_parser::{oid_registry as oids, parse_x509_certificate};

use super::{Certificates, Identity, provider};

const MAX_REMEMBERED: usize = 1024;
const SEQUENCE: u8 = 0x30;
const BIT_STRING: u8 = 0x03;

pub struct NodeAuthority {
    authority: Identity,
    /// Every twin has this key, which never leaves memory.
    key: KeyPair,
    twins: Mutex<HashMap<Vec<u8>, Identity>>,
}

impl NodeAuthority {
    pub fn new(authority: Identity) -> Result<Arc<Self>, Error> {
        let key = super::authority::new_key().map_err(Error::internal)?;
        Ok(Arc::new(Self { authority, key, twins: Mutex::default() }))
    }

    pub(super) fn certificates(&self) -> Certificates {
        Certificates(self.authority.current().cert.clone())
    }

    /// There is none for a certificate that this authority did not sign.
    pub(crate) fn twin(&self, original: &CertificateDer<'_>) -> Option<Identity> {
        if let Some(known) = lock(&self.twins).get(original.as_ref()) {
            return Some(known.clone());
        }
        let twin = Identity::new(
            Certificates(vec![self.reissue(original)?.into()]),
            self.key.serialize_pem().as_bytes(),
        )
        .ok()?;
        let mut twins = lock(&self.twins);
        if twins.len() == MAX_REMEMBERED {
            twins.clear();
        }
        Some(twins.entry(original.to_vec()).or_insert(twin).clone())
    }

    fn reissue(&self, original: &[u8]) -> Option<Vec<u8>> {
        let authority = self.authority.current();
        let (_, issuer) = parse_x509_certificate(authority.cert.first()?).ok()?;
        let (_, parsed) = parse_x509_certificate(original).ok()?;
        let signed = parsed.tbs_certificate.as_ref();
        let issuer_key = &issuer.public_key().subject_public_key.data;
        let algorithms = provider().signature_verification_algorithms.all;
        algorithms.iter().find(|algorithm| {
            algorithm.verify_signature(issuer_key, signed, &parsed.signature_value.data).is_ok()
        })?;

        let new_key = self.key.subject_public_key_info();
        let fields = fields(signed)?
            .into_iter()
            .map(|field| if field == parsed.public_key().raw { &new_key } else { field });
        let signed = encode(SEQUENCE, &fields.collect::<Vec<_>>().concat());
        let signature = authority
            .key
            .choose_scheme(&[scheme(&parsed.signature_algorithm.algorithm)?])?
            .sign(&signed)
            .ok()?;
        let algorithm = *self::fields(original)?.get(1)?;
        Some(encode(
            SEQUENCE,
            &[&signed, algorithm, &encode(BIT_STRING, &[&[0], &signature[..]].concat())].concat(),
        ))
    }
}

fn scheme(algorithm: &oids::Oid<'_>) -> Option<SignatureScheme> {
    let known = [
        (oids::OID_PKCS1_SHA256WITHRSA, SignatureScheme::RSA_PKCS1_SHA256),
        (oids::OID_PKCS1_SHA384WITHRSA, SignatureScheme::RSA_PKCS1_SHA384),
        (oids::OID_PKCS1_SHA512WITHRSA, SignatureScheme::RSA_PKCS1_SHA512),
        (oids::OID_SIG_ECDSA_WITH_SHA256, SignatureScheme::ECDSA_NISTP256_SHA256),
        (oids::OID_SIG_ECDSA_WITH_SHA384, SignatureScheme::ECDSA_NISTP384_SHA384),
        (oids::OID_SIG_ED25519, SignatureScheme::ED25519),
    ];
    known.into_iter().find(|(oid, _)| oid == algorithm).map(|(_, scheme)| scheme)
}

/// The members of a DER sequence, each as it is encoded.
fn fields(sequence: &[u8]) -> Option<Vec<&[u8]>> {
    let mut rest = Any::from_der(sequence).ok()?.1.data;
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let after = Any::from_der(rest).ok()?.0;
        fields.push(&rest[..rest.len() - after.len()]);
        rest = after;
    }
    Some(fields)
}

fn encode(tag: u8, content: &[u8]) -> Vec<u8> {
    let digits: Vec<_> =
        content.len().to_be_bytes().into_iter().skip_while(|digit| *digit == 0).collect();
    match content.len() {
        length @ ..0x80 => [&[tag, length as u8], content].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], &digits[..], content].concat(),
    }
}
