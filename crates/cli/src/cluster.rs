//! `brownout cluster`: a local cluster with no faults, for test suites that have none.

use brownout_base::Error;
use brownout_cluster::{Blueprint, LocalCluster, Manifests, Rendering};
use brownout_host::signals;
use brownout_net::Network;
use brownout_server::Server;
use tokio::runtime::Handle;

use crate::exit::Status;
use crate::{args, terminal};

pub async fn cluster(args: args::Cluster, traffic: Handle) -> Result<Status, Error> {
    let manifests = Manifests::read(&args.apply, &Rendering::default()).await?;
    let mut blueprint = Blueprint::new(manifests, None, None, args.controllers)?;
    blueprint.spares_etcd = true;
    let stop = signals::stop_requests()?;
    if args.until_stdin_closes {
        signals::stop_when_stdin_closes(stop.clone());
    }
    let server = Server::start(traffic, None)?;
    let network = Network::default();
    let starting = LocalCluster::start(&blueprint, &server, &network);
    let Some(mut cluster) = stop.run_until_cancelled(starting).await.transpose()? else {
        return Ok(Status::Pass);
    };
    cluster.installed.notices.iter().for_each(terminal::note);
    terminal::print(serde_json::json!({"kubeconfig": cluster.kubeconfig.to_string_lossy()}));
    let death = stop.run_until_cancelled(cluster.death()).await;
    cluster.stop(&server).await;
    death.map_or(Ok(Status::Pass), Err)
}
