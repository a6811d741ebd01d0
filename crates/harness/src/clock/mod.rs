//! Whether a run gets the fast clock.

mod dials;
mod skipper;

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use brownout_cluster::local::ETCD;
use brownout_net::process::{MovedClock, is_go_program};
use brownout_profiles::faults::Connections;
use brownout_profiles::{Fault, Profile, Release, Rule};
use brownout_project::access::APISERVER;
use brownout_spec::{Clock, Setting};
pub(crate) use skipper::Skipper;

use crate::process::locate;

static KERNEL_ALLOWS: LazyLock<bool> = LazyLock::new(|| {
    let shell = Command::new("/bin/sh")
        .args(["-c", "echo; read -r _"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn();
    let Ok(mut shell) = shell else { return false };
    let is_running = shell.stdout.take().is_some_and(|mut said| said.read_exact(&mut [0]).is_ok());
    let allows = is_running && MovedClock::of(shell.id()).is_ok();
    let _ = shell.wait();
    allows
});

/// Why this run must be in real time, to follow "since".
pub(crate) fn obstacle(setting: &Setting, profile: &Profile) -> Option<&'static str> {
    let is_asked_for = setting.clock == Some(Clock::Fast);
    let has_other_cluster = !setting.local_cluster && profile.target_names().contains(&APISERVER);
    let has_other_apis = !setting.services.is_empty() || !setting.allow.is_empty();
    let is_about_leases = ["stepsDown", "failsOver"].into_iter().any(|kind| profile.expects(kind));
    let obstacles = [
        (setting.clock == Some(Clock::Real), "that was asked for"),
        (
            has_other_cluster || !(setting.local_cluster || is_asked_for),
            "only a local cluster's clock can be moved too",
        ),
        (!runs_go_program(setting), "the subject is not a Go program for Linux on x86-64"),
        (has_other_apis && !is_asked_for, "the subject's other APIs keep their own time"),
        (
            setting.replicas_for(profile) > 1 || is_about_leases,
            "the profile is about who holds a Lease",
        ),
        (
            !profile.stages.is_empty() || profile.expects("always"),
            "Brownout follows the cluster in real time for this profile",
        ),
        (profile.steps.iter().any(|step| step.freeze.is_some()), "the subject is frozen"),
        (
            profile.faults.iter().any(|rule| takes_real_time(rule, profile)),
            "a fault's delay is in real time",
        ),
        (
            setting.local_cluster && profile.target_names().contains(&ETCD),
            "the API server retries in real time",
        ),
    ];
    let known = obstacles.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why);
    known.or_else(|| {
        (!*KERNEL_ALLOWS).then_some("the kernel does not let Brownout write to a child's memory")
    })
}

/// By itself, or through `env`. `go run` only waits for its child.
fn runs_go_program(setting: &Setting) -> bool {
    let is_lead =
        |word: &&std::ffi::OsString| *word == "env" || word.as_encoded_bytes().contains(&b'=');
    let program = setting.command.iter().find(|word| !is_lead(word));
    program
        .and_then(|it| locate(it, &setting.folder))
        .is_some_and(|path| is_go_program(&path) && !path.ends_with("go"))
}

fn takes_real_time(rule: &Rule, profile: &Profile) -> bool {
    match &rule.inject {
        // Only the delay of a whole request is on the subject's clock.
        Fault::Latency(_) => rule.target != APISERVER,
        Fault::WatchDelay(_) | Fault::Bandwidth(_) | Fault::Slice(_) | Fault::SlowClose(_) => true,
        Fault::Blackhole(_)
            if dials::short_blackhole(profile).is_some_and(|it| it.name == rule.name) =>
        {
            false
        }
        // The kernel sends again what was dropped.
        Fault::Blackhole(hole) => {
            rule.release != Release::Never || hole.connections != Connections::Established
        }
        _ => false,
    }
}
