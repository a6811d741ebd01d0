//! `brownout run`: checks everything, then runs each profile against a fresh subject.

mod conductor;
mod control;
mod feed;
mod isolate;
mod launch;
mod subject;

use std::ffi::OsString;
use std::sync::Arc;

use brownout_engine::RunId;
use brownout_engine::verdict::{Judge, Report, RunReport};
use brownout_profiles::{LoadedProfile, TargetShape};
use brownout_server::{Arming, Error, Server, TargetPlan};
use futures_util::future::OptionFuture;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::args::Run;
use crate::cluster::{self, Binaries, LocalCluster, Manifests};
use crate::linux::Isolation;
use crate::process::Scratch;
use crate::sources::Found;
use crate::targets::{self, APISERVER};
use crate::{Status, output, repeat, reports, signals, sources};
use conductor::Conductor;
use launch::Launch;

struct Session<'a> {
    args: &'a Run,
    server: Arc<Server>,
    stop: CancellationToken,
    /// The user's cluster, where there is no local one.
    kubeconfig: Option<OsString>,
    local: Option<(Binaries, Manifests)>,
    isolation: Option<Isolation>,
    /// Targets whose traffic is not held to the subject's account.
    indirect: Vec<String>,
}

pub async fn run(args: Run, traffic: Handle) -> Result<Status, Error> {
    let found = sources::load(&args.profiles, &args.tuning.params())?;
    let profiles: Vec<_> = found.iter().map(|found| found.loaded.clone()).collect();
    args.records.reports.check()?;
    let mut plans =
        targets::plan_specs(&args.setting.targets.target, args.setting.targets.config.as_deref())?;
    let wish = isolate::Wish::new(&args, &profiles, &mut plans)?;
    let kubeconfig = choose_kubeconfig(&args, &profiles, &plans)?;
    if let Some(kubeconfig) = &kubeconfig {
        plans.push(
            targets::plan_cluster(kubeconfig, args.setting.targets.context.as_deref(), None)
                .await?,
        );
    }
    let shapes: Vec<_> = plans
        .iter()
        .map(TargetPlan::shape)
        .chain(cluster::shapes().into_iter().filter(|_| args.setting.local_cluster))
        .collect();
    check(&args, &profiles, &shapes)?;
    let local = args
        .setting
        .local_cluster
        .then(|| {
            Manifests::read(&args.setting.apply)
                .and_then(|manifests| Ok((Binaries::find()?, manifests)))
        })
        .transpose()?;
    if let Some(cluster) = plans.last().filter(|_| kubeconfig.is_some()) {
        cluster.check_reachable().await?;
    }

    let isolation =
        wish.as_ref().map(|wish| wish.grant(&args, &mut plans, &traffic)).transpose()?.flatten();
    let indirect = [
        (args.setting.local_cluster, cluster::ETCD),
        (wish.is_some_and(|wish| wish.dns_is_incidental), crate::resolver::DNS),
    ];
    let indirect =
        indirect.into_iter().filter(|(is, _)| *is).map(|(_, name)| name.to_owned()).collect();

    let stop = signals::stop_requests()?;
    let server = Server::start(traffic, args.records.journal.as_deref())?;
    plans.into_iter().try_for_each(|plan| server.add_target(plan).map(drop))?;
    let session = Session { args: &args, server, stop, kubeconfig, local, isolation, indirect };
    let mut runs = Vec::new();
    let finished = session.run_all(&found, &mut runs).await;
    let report = Report::new(runs).of_planned(profiles.len());
    reports::print_overview(&report);
    let status = args.records.reports.finish(&report);
    let status = finished.and(status)?;
    session
        .server
        .journal()
        .failure()
        .map_or(Ok(status), |failure| Err(Error::environment(failure, "make room on the disk")))
}

/// The ambient kubeconfig is used only when a profile needs `apiserver` and nothing else names it.
fn choose_kubeconfig(
    args: &Run,
    profiles: &[LoadedProfile],
    plans: &[TargetPlan],
) -> Result<Option<OsString>, Error> {
    let is_needed = args.setting.targets.context.is_some()
        || profiles.iter().any(|loaded| loaded.profile().target_names().contains(&APISERVER));
    let is_named =
        args.setting.local_cluster || plans.iter().any(|plan| plan.shape().name == APISERVER);
    if args.setting.targets.kubeconfig.is_some() || is_named || !is_needed {
        return Ok(args.setting.targets.kubeconfig.clone());
    }
    let in_home = || {
        std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .filter(|path| path.exists())
            .map(Into::into)
    };
    let ambient = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()).or_else(in_home);
    let ambient = ambient.ok_or_else(|| {
        Error::invalid(
            "the profile needs the target `apiserver`, and there is no kubeconfig",
            "pass --kubeconfig FILE, or --local-cluster",
        )
    })?;
    output::note(format!("using the kubeconfig {}", ambient.display()));
    Ok(Some(ambient))
}

fn check(args: &Run, profiles: &[LoadedProfile], shapes: &[TargetShape]) -> Result<(), Error> {
    if let Some((_, twice)) = shapes
        .iter()
        .enumerate()
        .find(|(index, shape)| shapes[..*index].iter().any(|other| other.name == shape.name))
    {
        let cause = format!(
            "the target `{}` is given by --target, and by --kubeconfig or --local-cluster",
            twice.name
        );
        return Err(Error::invalid(cause, "rename the --target"));
    }
    for loaded in profiles {
        loaded.check_targets(shapes)?;
        loaded.check_ends_by_itself()?;
    }
    Launch::check(&args.setting.command, shapes)
}

impl Session<'_> {
    /// Adds each run's report to `runs`, so that an error loses none of them.
    async fn run_all(&self, profiles: &[Found], runs: &mut Vec<RunReport>) -> Result<(), Error> {
        let mut cluster = None;
        for (index, found @ Found { loaded, .. }) in profiles.iter().enumerate() {
            if runs.iter().any(|run| run.subject_broken) || !self.renew(&mut cluster).await? {
                break;
            }
            let arming = Arming {
                command: repeat::command(found, &self.args.profiles),
                runs_after: profiles.len() - index - 1,
                ..Arming::default()
            };
            let run = self.conduct(loaded, arming, cluster.as_mut()).await?;
            if let Some(lifetime) =
                self.judge(run, Judge::suspicious_death)?.filter(|_| !self.args.no_control)
            {
                output::note(
                    "the subject died before any request succeeded; starting it once more, with no faults",
                );
                // An API server stays unwell for a while after its etcd is back.
                if !loaded.profile().target_names().contains(&cluster::ETCD)
                    || self.renew(&mut cluster).await?
                {
                    control::run(self, run, lifetime).await?;
                }
            }
            let report = self.judge(run, Judge::report)?;
            output::verdict(&report);
            runs.push(report);
        }
        OptionFuture::from(cluster.map(|cluster| cluster.stop(&self.server))).await;
        Ok(())
    }

    /// Replaces the local cluster, if there is to be one. Returns whether to go on.
    async fn renew(&self, cluster: &mut Option<LocalCluster>) -> Result<bool, Error> {
        OptionFuture::from(cluster.take().map(|cluster| cluster.stop(&self.server))).await;
        if let Some((binaries, manifests)) =
            self.local.as_ref().filter(|_| !self.stop.is_cancelled())
        {
            output::note("starting etcd and kube-apiserver");
            let network =
                self.isolation.as_ref().map(Isolation::network).cloned().unwrap_or_default();
            *cluster = self
                .stop
                .run_until_cancelled(LocalCluster::start(
                    binaries,
                    manifests,
                    &self.server,
                    &network,
                ))
                .await
                .transpose()?;
        }
        Ok(!self.stop.is_cancelled())
    }

    fn launch(&self, scratch: &Scratch) -> Result<Launch, Error> {
        let _on_traffic_runtime = self.server.traffic().enter();
        let entrance = self.isolation.as_ref().map(Isolation::entrance).unwrap_or_default();
        Launch::new(entrance, &self.args.setting.command, &self.server.targets(), scratch)
    }

    fn judge<T>(&self, run: RunId, look: impl FnOnce(&Judge) -> T) -> Result<T, Error> {
        let seen = self.server.journal().verdicts(|verdicts| verdicts.judge(run).map(look));
        seen.ok_or_else(|| Error::Environment("the run is missing from the journal".into()))
    }

    async fn conduct(
        &self,
        loaded: &LoadedProfile,
        arming: Arming,
        cluster: Option<&mut LocalCluster>,
    ) -> Result<RunId, Error> {
        let (scratch, infos) = (Scratch::new()?, self.server.targets());
        let launch = self.launch(&scratch)?;
        let kubeconfig =
            cluster.as_ref().map(|cluster| &cluster.kubeconfig).or(self.kubeconfig.as_ref());
        let mut real_servers = targets::real_servers(
            &infos,
            kubeconfig.map(OsString::as_os_str),
            self.args.setting.targets.context.as_deref(),
            &scratch,
        )?;
        // kubectl often lies beside the cluster's own binaries.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path)
            .chain(cluster::assets_folder().filter(|_| cluster.is_some()));
        real_servers.extend(std::env::join_paths(folders).map(|path| ("PATH".into(), path)));
        Conductor::arm(self, loaded, arming, launch, cluster)?.conduct(real_servers).await
    }
}
