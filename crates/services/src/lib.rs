//! `services`: starts the other APIs that a subject depends on, afresh for each run, and leads the subject to them.

mod contents;
mod directory;
mod in_pod;
mod instance;
mod pods;
mod profiles;
mod replies;
mod running;
mod sockets;
pub mod trust;

use std::sync::Arc;

use brownout_base::Error;
use brownout_host::process::{Environment, Scratch};
use brownout_profiles::{Certificates, TargetShape};
use brownout_project::services::{Backend, Service};
use brownout_proxy::tls::Issuer;
use brownout_server::Claims;
pub use contents::counted;
pub use directory::Alias;
use directory::Directory;
pub use in_pod::{PodService, PodServices};
pub use profiles::for_each_service;
pub use running::{Aliases, Running, Site};

/// What lasts from one run to the next.
pub struct Services {
    all: Vec<Arc<Service>>,
    issuer: Arc<Issuer>,
    directory: Arc<Directory>,
}

impl Services {
    /// Finds the mistakes that need nothing started to be found.
    pub fn new(services: &[Service]) -> Result<Self, Error> {
        for service in services {
            match &service.backend {
                Backend::Command(words) => _ = instance::program(service, words)?,
                Backend::Replies(file) => _ = replies::Replies::read(file)?,
                Backend::Upstream { .. } => {}
            }
        }
        Ok(Self {
            all: services.iter().cloned().map(Arc::new).collect(),
            issuer: Arc::new(Issuer::new()?),
            directory: Arc::new(Directory::new(services)?),
        })
    }

    /// For the subject's nameserver, if a service has names.
    pub fn claims(&self) -> Option<Claims> {
        let directory = self.directory.clone();
        let claims: Claims = Arc::new(move |name| directory.addresses_of(name));
        self.all.iter().any(|service| service.is_transparent()).then_some(claims)
    }

    /// Has the subject trust the certificates that stand for services. `files` must last as long as it does.
    pub fn trust(
        &self,
        inherited: &dyn Fn(&str) -> Option<String>,
        files: &Scratch,
    ) -> Result<Environment, Error> {
        if !self.all.iter().any(|service| service.protocol.is_any_api()) {
            return Ok(Environment::new());
        }
        trust::write_stores(&self.issuer, &[], files.path())?;
        Ok(trust::variables(files.path(), inherited))
    }
}

/// What its target will be like, so that profiles can be checked before it starts.
pub fn shape(service: &Service) -> TargetShape {
    let certificates =
        if service.protocol.is_any_api() { Certificates::Given } else { Certificates::None };
    TargetShape::foreseen(&service.name, service.protocol, certificates)
}
