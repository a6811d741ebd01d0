//! Stands in for the module `linux` on other systems. Nothing here can be started.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use brownout_net::Network;
use brownout_profiles::TargetShape;
use brownout_server::{Error, Server};
use tokio::runtime::Handle;

use crate::args::{Host, Internal, Publish, Serve};
use crate::{Status, output};

pub enum Captured {}
pub enum Capturing {}
pub enum Isolation {}

fn needs_linux<T>(what: &str) -> Result<T, Error> {
    Err(Error::environment(format!("{what} needs Linux"), "point the clients at Brownout instead"))
}

pub fn internal(_: Internal) -> Result<Status, Error> {
    needs_linux("this")
}

pub fn cleanup(_: &Host) -> Result<Status, Error> {
    needs_linux("cleanup")
}

pub fn exempt_group() -> Option<u32> {
    None
}

pub async fn doctor(_: Host, _: Handle) -> Result<Status, Error> {
    output::print(
        "Clients must be pointed at Brownout here. `blackhole`, counted dials, --isolate and --capture need Linux.",
    );
    Ok(Status::Pass)
}

impl Captured {
    pub async fn plan(_: &Serve) -> Result<Self, Error> {
        needs_linux("--capture")
    }

    pub fn shapes(&self) -> Vec<TargetShape> {
        match *self {}
    }

    pub fn rules(&self) -> String {
        match *self {}
    }

    pub fn prepare(&mut self, _: &Serve) -> Result<(), Error> {
        match *self {}
    }

    pub async fn start(
        self,
        _: &Serve,
        _: &Arc<Server>,
    ) -> Result<Option<(Capturing, Duration)>, Error> {
        match self {}
    }
}

impl Capturing {
    pub async fn keep(&mut self) -> Error {
        match *self {}
    }

    pub async fn stop(self, _: bool) {
        match self {}
    }
}

impl Isolation {
    pub fn start(_: &str, _: &Handle) -> Result<Self, Error> {
        needs_linux("a private network")
    }

    pub fn network(&self) -> &Network {
        match *self {}
    }

    pub fn publish(&self, _: Publish, _: &Handle) -> Result<(), Error> {
        match *self {}
    }

    pub fn entrance(&self) -> Vec<OsString> {
        match *self {}
    }
}
