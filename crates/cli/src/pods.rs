//! `brownout inject`, and the sidecar that it adds.

use std::path::Path;

use brownout_base::{Error, printable};
use brownout_inject::{InjectSpec, Wired};
use brownout_project::profiles;
use brownout_services::{PodService, for_each_service};
use brownout_standalone::SidecarSpec;
use tokio::runtime::Handle;

use crate::args::{Inject, Sidecar, project_for_pods};
use crate::exit::Status;
use crate::{reporter, terminal};

pub fn inject(args: Inject) -> Result<Status, Error> {
    if args.file == Path::new("-") && args.profile.as_deref() == Some("-") {
        return Err(Error::invalid(
            "the profile and the manifests cannot both come from standard input",
            "put one of them in a file",
        ));
    }
    let services = project_for_pods(args.config.as_deref())?.services()?;
    let found = profiles::load_together(args.profile.as_slice(), &args.tuning.params())?;
    let found = for_each_service(found, &services, &reporter::updates())?;
    if found.len() > 1 && services.len() > 1 {
        return Err(Error::invalid(
            "the sidecar starts with one profile, and there are several services to run it on",
            "choose one with --set service=NAME",
        ));
    }
    let spec = InjectSpec {
        profiles: found,
        caller_runs_steps: false,
        seed: args.tuning.seed,
        workloads: args.workload,
        container: args.container,
        image: args.image,
        targets: args.target,
        services: services.iter().map(PodService::of).collect::<Result<_, _>>()?,
        count_dials: args.count_dials,
        grant_logs: args.grant_logs,
    };
    let (manifests, wired) = brownout_inject::inject(&args.file, &spec)?;
    for Wired { workload, container } in wired {
        terminal::note(printable(&format!("wired the container `{container}` of {workload}")));
    }
    terminal::print_whole(&manifests).map(|()| Status::Pass)
}

pub async fn sidecar(args: Sidecar, traffic: Handle) -> Result<Status, Error> {
    let spec = SidecarSpec {
        params: args.tuning.params(),
        seed: args.tuning.seed,
        subject: args.subject,
        job: args.job,
        profile_name: args.profile_name,
        targets: args.target,
        services: args.service,
        authorities: args.authorities,
    };
    brownout_standalone::sidecar(spec, traffic, &reporter::updates()).await.map(|()| Status::Pass)
}
