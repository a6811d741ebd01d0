//! Certificates for whatever name a client asks for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use brownout_base::{Error, lock};

use super::{Authority, Callers, Identity, Termination};

const NAME: &str = "Brownout's services";
/// They come from clients, so they must be bounded.
const MAX_NAMES: usize = 256;

pub struct Issuer {
    authority: Authority,
    issued: Mutex<HashMap<String, Arc<Termination>>>,
}

impl Issuer {
    pub fn new() -> Result<Self, Error> {
        let authority = Authority::new(NAME).map_err(Error::internal)?;
        Ok(Self { authority, issued: Mutex::default() })
    }

    /// Whoever trusts an earlier issuer with this key trusts this one too.
    pub fn with_key(key_pem: &str) -> Result<Self, Error> {
        let authority = Authority::with_key(NAME, key_pem).map_err(Error::internal)?;
        Ok(Self { authority, issued: Mutex::default() })
    }

    /// What clients must trust.
    pub fn certificate_pem(&self) -> String {
        self.authority.certificate_pem()
    }

    pub(crate) fn termination_for(&self, name: &str) -> Result<Arc<Termination>, Error> {
        let mut issued = lock(&self.issued);
        if let Some(known) = issued.get(name) {
            return Ok(known.clone());
        }
        if issued.len() >= MAX_NAMES {
            issued.clear();
        }
        let pair = self.authority.issue_server(&[name.into()]).map_err(Error::internal)?;
        let identity = Identity::from_pem(&pair.certificate, &pair.key)?;
        let termination = Arc::new(Termination::given(identity, Callers::Anyone)?);
        Ok(issued.entry(name.into()).or_insert(termination).clone())
    }
}
