//! Stands in for the module `sandbox` on systems other than Linux.

use std::ffi::OsString;
use std::path::PathBuf;

use brownout_base::Error;
use brownout_cluster::stand_in::Mount;
use brownout_journal::Egress;
use brownout_net::Network;
use brownout_server::TargetPlan;
use brownout_spec::{Publish, Setting};
use tokio::runtime::Handle;

pub enum Isolation {}

pub(crate) enum Annex {}

impl Annex {
    pub fn network(&self) -> &Network {
        match *self {}
    }
}

impl Isolation {
    pub fn start(_: &[std::net::IpAddr], _: &Setting, _: &Handle) -> Result<Self, Error> {
        Err(Error::environment(
            "a private network needs Linux",
            "point the clients at Brownout instead",
        ))
    }

    pub fn network(&self) -> &Network {
        match *self {}
    }

    pub fn publish(&self, _: Publish, _: &Handle) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn learn_from(&self, _: &mut TargetPlan) {
        match *self {}
    }

    pub(crate) fn annex(&self, _: u8, _: &[std::net::SocketAddr]) -> Result<Annex, Error> {
        match *self {}
    }

    pub(crate) fn begin_run(&self) {
        match *self {}
    }

    pub(crate) fn egress(&self) -> Vec<Egress> {
        match *self {}
    }

    pub(crate) fn reserve(&self, _: Vec<std::net::SocketAddr>) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn serve_apiserver_at(&self, _: u16) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn aliases(&self) -> brownout_services::Aliases {
        match *self {}
    }

    pub(crate) fn note_barred(&self) {
        match *self {}
    }

    pub(crate) fn command_prefix(
        &self,
        _: Option<&Annex>,
        _: Option<(&str, &[Mount])>,
        _: &[PathBuf],
    ) -> Vec<OsString> {
        match *self {}
    }
}
