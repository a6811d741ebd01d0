//! Checks a spec and plans its targets. Nothing has started when this fails.

use std::ffi::OsString;

use brownout_cluster::{Blueprint, Manifests, local};
use brownout_host::profiles::Found;
use brownout_host::resolver::DNS;
use brownout_host::targets::{self, APISERVER};
use brownout_profiles::{LoadedProfile, TargetShape};
use brownout_server::{Error, TargetPlan};
use tokio::runtime::Handle;

use crate::isolate::IsolationNeed;
use crate::launch::Launch;
use crate::work::Work;
use crate::{Isolation, Narration, Setting};

pub(crate) struct Preparation {
    /// The user's cluster, where there is no local one.
    pub kubeconfig: Option<OsString>,
    pub local: Option<Blueprint>,
    pub work: Work,
    pub isolation: Option<Isolation>,
    /// Targets whose traffic is not held to the subject's account.
    pub indirect: Vec<String>,
}

/// Gives the targets to start, too.
pub(crate) async fn prepare(
    setting: &Setting,
    found: &[Found],
    traffic: &Handle,
    narration: Narration,
) -> Result<(Preparation, Vec<TargetPlan>), Error> {
    setting.check()?;
    let profiles: Vec<_> = found.iter().map(|found| found.loaded.clone()).collect();
    let mut plans = setting.targets.plan()?;
    let need = IsolationNeed::new(setting, &profiles, &mut plans, narration)?;
    let kubeconfig = choose_kubeconfig(setting, &profiles, &plans, narration)?;
    if let Some(kubeconfig) = &kubeconfig {
        let context = setting.targets.context.as_deref();
        plans.push(targets::plan_cluster(kubeconfig, context, None).await?);
    }
    let local_shapes = local::shapes().into_iter().filter(|_| setting.local_cluster);
    let shapes: Vec<_> = plans.iter().map(TargetPlan::shape).chain(local_shapes).collect();
    check(setting, &profiles, &shapes)?;
    let mut local = None;
    if setting.local_cluster {
        let manifests = Manifests::read(&setting.apply, &setting.rendering).await?;
        let namespace = setting.rendering.namespace.as_deref();
        local = Some(Blueprint::new(
            manifests,
            namespace,
            setting.stand_in.as_ref(),
            setting.controllers,
        )?);
    }
    if !setting.work.is_empty() && local.is_none() && kubeconfig.is_none() {
        return Err(Error::invalid(
            "--work needs a cluster to put it in",
            "pass --local-cluster, or --kubeconfig FILE",
        ));
    }
    let work = Work::read(setting, local.as_ref().map(Blueprint::manifests), &profiles).await?;
    if let Some(cluster) = plans.last().filter(|_| kubeconfig.is_some()) {
        cluster.check_reachable().await?;
    }
    let isolation = need
        .as_ref()
        .map(|need| need.meet(setting, &mut plans, traffic, narration))
        .transpose()?
        .flatten();
    let indirect = [
        setting.local_cluster.then_some(local::ETCD),
        need.is_some_and(|need| need.dns_is_incidental).then_some(DNS),
    ];
    let indirect = indirect.into_iter().flatten().map(String::from).collect();
    Ok((Preparation { kubeconfig, local, work, isolation, indirect }, plans))
}

/// The ambient kubeconfig is used only when a profile needs `apiserver` and nothing else names it.
fn choose_kubeconfig(
    setting: &Setting,
    profiles: &[LoadedProfile],
    plans: &[TargetPlan],
    narration: Narration,
) -> Result<Option<OsString>, Error> {
    let is_needed = setting.targets.context.is_some()
        || profiles.iter().any(|loaded| loaded.profile().target_names().contains(&APISERVER));
    let is_named = setting.local_cluster || plans.iter().any(|plan| plan.shape().name == APISERVER);
    if setting.targets.kubeconfig.is_some() || is_named || !is_needed {
        return Ok(setting.targets.kubeconfig.clone());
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
    narration.note(format!("using the kubeconfig {}", ambient.display()));
    Ok(Some(ambient))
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
            "the target `{}` is given by --target, and by --kubeconfig or --local-cluster",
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
