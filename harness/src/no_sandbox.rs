//! Stands in for the module `sandbox` on systems other than Linux.

use std::ffi::OsString;
use std::path::PathBuf;

use brownout_net::Network;
use brownout_server::Error;
use tokio::runtime::Handle;

use crate::Publish;
use crate::pod::Pod;

pub enum Isolation {}

impl Isolation {
    pub fn start(_: &str, _: bool, _: &Handle) -> Result<Self, Error> {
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

    pub(crate) fn command_prefix(&self, _: Option<&Pod>, _: &[PathBuf]) -> Vec<OsString> {
        match *self {}
    }
}
