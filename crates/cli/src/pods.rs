//! `brownout inject`, and the sidecar that it adds.

use std::path::Path;

use brownout_base::{Error, printable};
use brownout_inject::{InjectSpec, Wired};
use brownout_project::profiles;
use brownout_standalone::SidecarSpec;
use tokio::runtime::Handle;

use crate::args::{Inject, Sidecar};
use crate::exit::Status;
use crate::{reporter, terminal};

pub fn inject(args: Inject) -> Result<Status, Error> {
    if args.file == Path::new("-") && args.profile.as_deref() == Some("-") {
        return Err(Error::invalid(
            "the profile and the manifests cannot both come from standard input",
            "put one of them in a file",
        ));
    }
    let spec = InjectSpec {
        profiles: profiles::load_together(args.profile.as_slice(), &args.tuning.params())?,
        seed: args.tuning.seed,
        workloads: args.workload,
        container: args.container,
        image: args.image,
        targets: args.target,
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
    };
    brownout_standalone::sidecar(spec, traffic, &reporter::updates()).await.map(|()| Status::Pass)
}
