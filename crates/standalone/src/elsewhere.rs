//! Stands in for the module `linux` on other systems. Nothing here can be started.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::programs::Programs;
use brownout_profiles::TargetShape;
use brownout_server::Server;
use tokio::runtime::Handle;

use crate::spec::CaptureSpec;

pub struct PlannedCapture<'a>(Infallible, PhantomData<&'a CaptureSpec>);
pub struct RunningCapture(Infallible);

pub struct Diagnosis {
    pub abilities: Vec<(&'static str, Result<(), Error>)>,
    pub has_leftovers: bool,
}

fn needs_linux<T>(what: &str) -> Result<T, Error> {
    Err(Error::environment(format!("{what} needs Linux"), "point the clients at Brownout instead"))
}

pub fn cleanup(_: &Path) -> Result<Vec<String>, Error> {
    needs_linux("cleanup")
}

pub fn exempt_group() -> Option<u32> {
    None
}

pub fn diagnose(_: &Path, _: &Handle) -> Diagnosis {
    let mut abilities = vec![
        ("run --local-cluster", Programs::find(false).map(drop)),
        ("run --controllers", Programs::find(true).map(drop)),
    ];
    let lacking = ["blackhole", "counted dials", "run --isolate", "serve --capture"];
    abilities.extend(lacking.map(|what| (what, needs_linux("it"))));
    Diagnosis { abilities, has_leftovers: false }
}

impl<'a> PlannedCapture<'a> {
    pub async fn new(_: &'a CaptureSpec) -> Result<Self, Error> {
        needs_linux("--capture")
    }

    pub fn shapes(&self) -> Vec<TargetShape> {
        match self.0 {}
    }

    pub fn rules(&self) -> String {
        match self.0 {}
    }

    pub fn prepare(&mut self, _: &str) -> Result<(), Error> {
        match self.0 {}
    }

    pub async fn start(
        self,
        _: Option<Duration>,
        _: &Arc<Server>,
    ) -> Result<Option<(RunningCapture, Duration)>, Error> {
        match self.0 {}
    }
}

impl RunningCapture {
    pub async fn keep(&mut self) -> Error {
        match self.0 {}
    }

    pub async fn stop(self, _: bool) {
        match self.0 {}
    }
}
