//! An endpoint's certificates and keys, and the TLS of both legs that they ask for.

use std::io::Read;
use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_base::Error;
use brownout_profiles::{Address, Protocol};
use brownout_proxy::tls::{
    Borrowers, Callers, Certificates, Identity, Loan, Origination, Termination, Trust,
};

use crate::settings::at;

const MAX_PEM_BYTES: u64 = 4 << 20;

/// PEM text, and where it came from.
pub(crate) struct Pem {
    pub place: String,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct TlsSettings {
    pub cert: Option<Pem>,
    pub key: Option<Pem>,
    pub client_ca: Option<Pem>,
    pub upstream_ca: Option<Pem>,
    pub upstream_cert: Option<Pem>,
    pub upstream_key: Option<Pem>,
    pub upstream_name: Option<String>,
    pub upstream_tls: bool,
    pub lend_to: Vec<String>,
}

impl TlsSettings {
    pub(super) fn termination(
        &self,
        protocol: Protocol,
        place: &str,
    ) -> Result<Option<Termination>, Error> {
        let identity = identity(&self.cert, &self.key, place, "`cert` and `key`")?;
        let callers = match &self.client_ca {
            None => Callers::Anyone,
            Some(_) if identity.is_none() => {
                return Err(Error::invalid(
                    format!("{place}: `client-ca` needs TLS towards clients"),
                    "add `cert` and `key`",
                ));
            }
            // The API server takes tokens too.
            Some(authorities) if protocol == Protocol::Kubernetes => {
                Callers::Optional(authorities.certificates()?)
            }
            Some(authorities) => Callers::Required(authorities.certificates()?),
        };
        identity
            .map(|identity| Termination::given(identity, callers).map_err(at(place)))
            .transpose()
    }

    pub(super) fn origination(
        &self,
        address: &Address,
        place: &str,
    ) -> Result<Option<Origination>, Error> {
        let identity = identity(
            &self.upstream_cert,
            &self.upstream_key,
            place,
            "`upstream-cert` and `upstream-key`",
        )?;
        if identity.is_some() && self.client_ca.is_none() {
            let cause =
                format!("{place}: `upstream-cert` would give its identity to anyone who connects");
            return Err(Error::invalid(
                cause,
                "add `client-ca`, so that it is lent only to callers with the same subject or those in `lend-to`",
            ));
        }
        if identity.is_none() && !self.lend_to.is_empty() {
            return Err(Error::invalid(
                format!("{place}: `lend-to` has nothing to lend"),
                "add `upstream-cert` and `upstream-key`",
            ));
        }
        if !self.upstream_tls
            && identity.is_none()
            && self.upstream_ca.is_none()
            && self.upstream_name.is_none()
        {
            return Ok(None);
        }
        let trust = self
            .upstream_ca
            .as_ref()
            .map(Pem::certificates)
            .transpose()?
            .map_or(Trust::System, Trust::Authorities);
        let loan = identity.map(|identity| Loan {
            identity,
            borrowers: Borrowers::SameSubjectOr(self.lend_to.clone()),
        });
        let name = self.upstream_name.clone().unwrap_or_else(|| address.host.to_string());
        Origination::new(&name, trust, loan).map(Some).map_err(at(place))
    }
}

pub(crate) fn identity(
    cert: &Option<Pem>,
    key: &Option<Pem>,
    place: &str,
    names: &str,
) -> Result<Option<Identity>, Error> {
    match (cert, key) {
        (None, None) => Ok(None),
        (Some(cert), Some(key)) => {
            Identity::new(cert.certificates()?, &key.bytes).map(Some).map_err(at(&key.place))
        }
        _ => Err(Error::invalid(format!("{place}: {names} go together"), "give both, or neither")),
    }
}

impl Pem {
    pub fn read(place: String, path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        match std::fs::File::open(path)
            .and_then(|file| file.take(MAX_PEM_BYTES + 1).read_to_end(&mut bytes))
        {
            Ok(length) if length as u64 <= MAX_PEM_BYTES => Ok(Self { place, bytes }),
            Ok(_) => Err(Error::invalid(
                format!("{place}: the file is over the limit of 4 MiB"),
                "check that this is the right file",
            )),
            Err(error) => Err(Error::invalid(
                format!("{place}: cannot read {}: {error}", path.display()),
                "check the path and its permissions",
            )),
        }
    }

    pub fn certificates(&self) -> Result<Certificates, Error> {
        Certificates::from_pem(&self.bytes).map_err(at(&self.place))
    }

    /// The ways that a program might print it.
    pub fn spellings(&self) -> [String; 2] {
        [String::from_utf8_lossy(&self.bytes).into_owned(), BASE64_STANDARD.encode(&self.bytes)]
    }
}
