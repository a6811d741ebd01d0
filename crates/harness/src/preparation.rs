//! Checks a spec and plans its targets. Nothing has started when this fails.

use brownout_base::Error;
use brownout_cluster::{Blueprint, Ledger, Manifests, local, programs};
use brownout_conductor::{Updates, Work, check_stages};
use brownout_journal::ServerVersion;
use brownout_profiles::{LoadedProfile, TargetShape};
use brownout_project::access::{APISERVER, ClusterAccess};
use brownout_project::profiles::Found;
use brownout_server::TargetPlan;
use brownout_services::Services;
use brownout_spec::Setting;
use tokio::runtime::Handle;

use crate::isolate::IsolationNeed;
use crate::process::Launch;
use crate::sandbox::Isolation;

pub(crate) struct Preparation {
    /// The user's cluster, where there is no local one.
    pub access: Option<ClusterAccess>,
    pub local: Option<Blueprint>,
    pub isolation: Option<Isolation>,
    pub services: Services,
    /// Targets whose traffic is not held to the subject's account.
    pub indirect: Vec<String>,
    pub servers: Vec<ServerVersion>,
}

/// Gives the work and the targets to start, too.
pub(crate) async fn prepare(
    setting: &Setting,
    found: &[Found],
    traffic: &Handle,
    updates: &Updates,
) -> Result<(Preparation, Work, Vec<TargetPlan>), Error> {
    setting.check()?;
    let profiles: Vec<_> = found.iter().map(|found| found.loaded.clone()).collect();
    let mut plans = setting.targets.plan()?;
    let services = Services::new(&setting.services)?;
    let need = IsolationNeed::new(setting, &profiles, &mut plans, updates)?;
    let access = choose_cluster(setting, &profiles, &plans, updates)?;
    if let Some(access) = &access {
        plans.push(access.plan(None).await?);
    }
    let local_shapes = local::shapes().into_iter().filter(|_| setting.local_cluster);
    let shapes: Vec<_> = plans
        .iter()
        .map(TargetPlan::shape)
        .chain(local_shapes)
        .chain(setting.services.iter().map(brownout_services::shape))
        .collect();
    check(setting, &profiles, &shapes)?;
    let mut local = None;
    let mut servers = Vec::new();
    if setting.local_cluster {
        let manifests = Manifests::read(&setting.to_apply()?, &setting.rendering).await?;
        let namespace = setting.rendering.namespace.as_deref();
        let blueprint =
            Blueprint::new(manifests, namespace, setting.stand_in.as_ref(), setting.controllers)?;
        servers = blueprint.programs().versions().await;
        local = Some(blueprint);
    }
    if !setting.work.is_empty() && local.is_none() && access.is_none() {
        return Err(Error::invalid(
            "--work needs a cluster to put it in",
            "pass --local-cluster, or --kubeconfig FILE",
        ));
    }
    let work = Work::read(setting, local.as_ref().map(Blueprint::manifests), found).await?;
    if let Some((access, cluster)) = access.as_ref().zip(plans.last()) {
        servers.extend(cluster.check_reachable().await?.map(|version| ServerVersion {
            program: programs::APISERVER.into(),
            version,
            feature_gates: Default::default(),
        }));
        for stages in profiles.iter().map(|it| &it.profile().stages).filter(|it| !it.is_empty()) {
            let ledger =
                Ledger::open(access).await?.in_namespace(setting.rendering.namespace.as_deref());
            check_stages(stages, &work.to_create, &setting.rendering, &ledger).await?;
        }
    }
    let isolation = need
        .as_ref()
        .map(|need| need.meet(setting, &mut plans, services.claims().as_ref(), traffic, updates))
        .transpose()?
        .flatten();
    let indirect = [
        setting.local_cluster.then_some(local::ETCD),
        need.filter(|need| need.is_nameserver_incidental).map(|need| need.nameserver),
    ];
    let indirect = indirect.into_iter().flatten().map(String::from).collect();
    Ok((Preparation { access, local, isolation, services, indirect, servers }, work, plans))
}

/// kubectl's own cluster is used only when the run needs one and nothing names it, and then only to be read.
fn choose_cluster(
    setting: &Setting,
    profiles: &[LoadedProfile],
    plans: &[TargetPlan],
    updates: &Updates,
) -> Result<Option<ClusterAccess>, Error> {
    let choice = &setting.targets.cluster;
    if choice.is_named() {
        return choice.resolve().map(Some);
    }
    let is_needed = profiles.iter().any(|it| it.profile().target_names().contains(&APISERVER));
    let is_given = setting.local_cluster || plans.iter().any(|plan| plan.shape().name == APISERVER);
    if is_given || !is_needed {
        return Ok(None);
    }
    let access = choice.resolve()?;
    if !setting.work.is_empty() || profiles.iter().any(|it| !it.profile().stages.is_empty()) {
        access.check_writable()?;
    }
    updates.note(format!("using {}", access.title()));
    Ok(Some(access))
}

fn check(
    setting: &Setting,
    profiles: &[LoadedProfile],
    shapes: &[TargetShape],
) -> Result<(), Error> {
    if let Some((_, twice)) = shapes
        .iter()
        .enumerate()
        .find(|(index, shape)| shapes[..*index].iter().any(|other| other.name == shape.name))
    {
        let cause = format!(
            "the target `{}` is given by --target, and by --kubeconfig or --local-cluster, or as a service",
            twice.name
        );
        return Err(Error::invalid(cause, "rename the --target"));
    }
    for loaded in profiles {
        loaded.check_targets(shapes)?;
        loaded.check_ends_by_itself()?;
    }
    Launch::check(setting, shapes)
}
