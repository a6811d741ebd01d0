//! Stands in for the module `sandbox` on systems other than Linux.

use std::ffi::OsString;

use brownout_net::Network;
use brownout_server::Error;
use tokio::runtime::Handle;

use crate::Publish;

pub enum Isolation {}

impl Isolation {
    pub fn start(_: &str, _: &Handle) -> Result<Self, Error> {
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

    pub fn command_prefix(&self) -> Vec<OsString> {
        match *self {}
    }
}
