//! `brownout sidecar`: the server inside a pod that `inject` has wired.

mod account;
mod cue;
mod hub;
mod listening;
mod replica;
mod services;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use account::Account;
use brownout_base::Error;
use brownout_cluster::Client;
use brownout_conductor::{LocalRun, Update, Updates, compare_named_work};
use brownout_host::{files, signals};
use brownout_inject::sidecar::{
    CONTROL, POD_VARIABLE, PRIVATE, PROFILE_VARIABLE, RESOLV_CONF_COPY, SHARED,
};
use brownout_journal::EndReason;
use brownout_net::DialEstimate;
use brownout_profiles::LoadedProfile;
use brownout_project::access::APISERVER;
use brownout_project::resolver::ResolvConf;
use brownout_remote::link::{ROLE_VARIABLE, Role};
use brownout_server::{Arming, Server, TargetPlan, TargetSpec, control};
use brownout_services::PodService;
use cue::Cue;
use futures_util::future::OptionFuture;
use replica::Uplink;
use tokio::runtime::Handle;

pub struct SidecarSpec {
    /// The container that is judged.
    pub subject: String,
    pub job: bool,
    pub profile_name: String,
    pub params: BTreeMap<String, String>,
    pub seed: Option<u64>,
    pub targets: Vec<TargetSpec>,
    pub services: Vec<PodService>,
    /// PEM files that the subject trusted before it was wired.
    pub authorities: Vec<PathBuf>,
}

pub async fn sidecar(
    mut spec: SidecarSpec,
    traffic: Handle,
    updates: &Updates,
) -> Result<(), Error> {
    if !Path::new(SHARED).is_dir() || !Path::new(PRIVATE).is_dir() {
        return Err(Error::environment(
            "this is not a pod that was wired for the sidecar",
            "use `brownout inject` on its manifest",
        ));
    }
    DialEstimate::allow_in_pod();
    let stop = signals::stop_requests()?;
    let server = Server::start(traffic, None)?;
    let mut account = Account::open()?;
    let role = std::env::var(ROLE_VARIABLE).ok().map(|role| serde_json::from_str(&role));
    let role = role.transpose().map_err(Error::internal)?;
    if let Some(Role::Replica { hub, pass }) = role {
        let serving = serve_as_replica(Uplink { hub, pass }, &mut spec, account, server);
        return stop.run_until_cancelled(serving).await.unwrap_or(Ok(()));
    }
    for plan in wire(&spec, &mut account)? {
        server.add_target(plan)?;
    }
    if server.targets().iter().any(|target| target.name == APISERVER) {
        server.set_token_file(APISERVER, account.token_file())?;
    }

    let has_begun = Path::new(PRIVATE).join("begun");
    let cue = match std::env::var(PROFILE_VARIABLE) {
        Ok(_) if has_begun.exists() => {
            tracing::warn!("the sidecar has restarted, and does not arm its profile again");
            None
        }
        Ok(text) => {
            let loaded = LoadedProfile::read(
                &format!("{}.yaml", spec.profile_name),
                text.as_bytes(),
                &spec.params,
            )?;
            let (run, _) = server
                .arm(&loaded, Arming { seed: spec.seed, job: spec.job, ..Arming::default() })?;
            DialEstimate::await_subject();
            server.engine().prime(run);
            Some((run, Cue::watch(loaded.profile())?))
        }
        Err(_) => None,
    };
    let pod = std::env::var(POD_VARIABLE).ok();
    let own_run = cue.as_ref().map(|(run, _)| *run);
    let keep_lives = own_run.zip(pod).map(async |(run, pod)| {
        let Err(error) = brownout_remote::follow_own_pod(&pod, &spec.subject, run).await;
        tracing::warn!("only `ctl verify` can tell of the subject's lives: {error}");
        std::future::pending::<()>().await
    });
    let begin = cue.map(async |(run, cue)| {
        cue.start_run(server.engine(), run).await;
        tracing::info!("time zero: `{}` has started", spec.subject);
        write(&has_begun, "")
    });

    let mut hub = None;
    if let (Some(Role::Hub { secret, replicas }), Some(id)) = (role, own_run) {
        let authorities = account.authority.clone() + &services::authority()?;
        let run = LocalRun { server: server.clone(), id };
        hub = Some(hub::listen(run, secret, replicas, authorities).await?);
    }

    let control = control::listen(control_options(), server.clone()).await?;
    DialEstimate::sidecar_is_ready();
    let reader = async |target: &str| Client::in_cluster().ok().filter(|_| target == APISERVER);
    tokio::select! {
        failed = control.serving => failed?,
        Some(Err(failed)) = OptionFuture::from(begin) => return Err(failed),
        Some(()) = OptionFuture::from(keep_lives) => {}
        Some(never) = OptionFuture::from(hub) => match never {},
        never = compare_named_work(&server, reader) => match never {},
        () = account.keep_fresh() => {}
        () = stop.cancelled() => {}
    }
    // For a pod that has finished, this log is all that is left.
    let journal = spec.job.then(|| brownout_remote::journal_for_log(&server)).flatten();
    journal.iter().flatten().for_each(|line| updates.send(Update::Output(line)));
    for run in server.open_runs() {
        server.end(run, EndReason::Timeout);
        updates.send(Update::Verdict(&LocalRun { server: server.clone(), id: run }.report()?));
    }
    Ok(())
}

/// Writes the files that the subject mounts, and gives the targets that they lead to.
fn wire(spec: &SidecarSpec, account: &mut Account) -> Result<Vec<TargetPlan>, Error> {
    let mut nameservers = nameservers()?;
    let services = services::plan(spec, &mut nameservers)?;
    let plans = [nameservers].into_iter().chain(account.plan()?).chain(services);
    let plans = plans.chain(TargetSpec::plan_all(&spec.targets)?).collect();
    account.copy().map(|()| plans)
}

/// The hub has the targets, so the subject must trust that.
async fn serve_as_replica(
    uplink: Uplink,
    spec: &mut SidecarSpec,
    mut account: Account,
    server: Arc<Server>,
) -> Result<(), Error> {
    let welcome = uplink.join().await?;
    let authorities = Path::new(PRIVATE).join("hub.pem");
    write(&authorities, &welcome.authorities)?;
    spec.authorities.push(authorities);
    account.authority.clone_from(&welcome.authorities);
    wire(spec, &mut account)?;
    let _relays = uplink.lead(&welcome).await?;
    let control = control::listen(control_options(), server).await?;
    tokio::select! {
        failed = control.serving => failed,
        () = account.keep_fresh() => Ok(()),
    }
}

/// The control service answers the startup probe, so it comes last.
fn control_options() -> control::Options {
    control::Options {
        address: CONTROL.into(),
        token: None,
        cert: None,
        key: None,
        client_ca: None,
        keepalive: Duration::from_secs(10),
    }
}

/// Stands before the pod's own nameservers, and writes the resolv.conf that leads there.
fn nameservers() -> Result<TargetPlan, Error> {
    let real = ResolvConf::of_system();
    let mut plan = real.plan(brownout_project::resolver::DNS)?;
    plan.listen_as_nameservers();
    let copy = Path::new(SHARED).join(RESOLV_CONF_COPY);
    // After a restart, the subject has the first one mounted.
    if !copy.exists() {
        write(&copy, &real.with_nameservers(&plan.nameserver_addresses()))?;
    }
    Ok(plan)
}

fn write(path: &Path, text: &str) -> Result<(), Error> {
    files::write_whole(path, text, true).map_err(|error| {
        Error::environment(
            format!("cannot write {}: {error}", path.display()),
            "check the sidecar's volumes and its memory limit",
        )
    })
}
