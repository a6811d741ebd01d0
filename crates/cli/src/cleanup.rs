//! `brownout cleanup`.

use std::path::Path;

use brownout_base::{Error, printable};
use brownout_cluster::{Patience, Sweep, SweepReport};
use brownout_host::signals;
use brownout_project::access::ClusterAccess;
use brownout_spec::CLEANUP_TIMEOUT;
use brownout_standalone::CAPTURE_FOLDER;

use crate::args::Cleanup;
use crate::exit::Status;
use crate::terminal;

const NAMES_SHOWN: usize = 5;

pub async fn cleanup(args: Cleanup) -> Result<Status, Error> {
    let cluster = args.cluster()?;
    if cluster.is_named() || args.is_about_a_cluster() {
        sweep(&args, &cluster.resolve()?).await?;
    } else {
        terminal::note("no cluster is searched; --kubeconfig or --context names one");
    }
    // With a cluster to clean, a user who has never captured needs no root.
    if !args.is_about_a_cluster() && (!cluster.is_named() || Path::new(CAPTURE_FOLDER).exists()) {
        let removed = brownout_standalone::cleanup(&args.host.host_root)?;
        removed.iter().for_each(|what| _ = terminal::print(format!("removed {what}")));
        if removed.is_empty() {
            terminal::print("nothing was left over on this host");
        }
    }
    Ok(Status::Pass)
}

async fn sweep(args: &Cleanup, access: &ClusterAccess) -> Result<(), Error> {
    // Nothing here needs finishing, so the first Ctrl-C ends the wait.
    let stop = signals::stop_requests()?;
    stop.cancel();
    let sweep = Sweep {
        access,
        namespace: args.namespace.as_deref(),
        workload: args.workload.as_ref().map(|workload| workload.url()),
        patience: Patience {
            timeout: args.cleanup_timeout.unwrap_or(CLEANUP_TIMEOUT),
            stop: &stop,
            on_wait: &|it| terminal::note(printable(&format!("waiting for the removal of {it}"))),
        },
    };
    let mut report = SweepReport::default();
    let swept = sweep.run(&mut report).await;
    let SweepReport { removed, resumed, in_use, unsearched } = &report;
    let lines = (removed.iter().map(|it| format!("removed {it}")))
        .chain(resumed.iter().map(|it| format!("put {it} back as it was")))
        .chain(in_use.iter().map(|it| format!("left {it}, since its run is still going on")));
    let lines = Vec::from_iter(lines);
    lines.iter().for_each(|line| _ = terminal::print(printable(line)));
    for (reason, resources) in unsearched {
        let shown = resources[..resources.len().min(NAMES_SHOWN)].join(", ");
        let more = if resources.len() > NAMES_SHOWN {
            format!(" and {} more", resources.len() - NAMES_SHOWN)
        } else {
            String::new()
        };
        terminal::note(printable(&format!("could not search {shown}{more}: {reason}")));
    }
    if lines.is_empty() && swept.is_ok() {
        terminal::print(printable(&format!("nothing was left over in {}", access.title())));
    }
    swept
}
