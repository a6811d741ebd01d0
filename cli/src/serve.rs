//! `brownout serve`.

use std::sync::Arc;
use std::time::Duration;

use brownout_engine::verdict::{Patience, Report};
use brownout_engine::{EndReason, RunId};
use brownout_profiles::Profile;
use brownout_server::{Arming, Error, Server, control, serve_metrics};
use futures_util::future::OptionFuture;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::args::Serve;
use crate::commands::Commands;
use crate::process::Scratch;
use crate::targets::{self, Environment};
use crate::{Status, files, output, signals, sources};

const LOOK_EVERY: Duration = Duration::from_millis(50);

pub async fn serve(args: Serve, traffic: Handle) -> Result<Status, Error> {
    let profiles = sources::load(&args.profile, &args.tuning.params())?;
    profiles.iter().try_for_each(|found| found.loaded.check_no_restarts())?;
    args.records.reports.check()?;
    let options = control_options(&args)?;
    let plans = plan_targets(&args).await?;
    let shapes: Vec<_> = plans.iter().map(brownout_server::TargetPlan::shape).collect();
    profiles.iter().try_for_each(|found| found.loaded.check_targets(&shapes))?;

    let stop = signals::stop_requests()?;
    let server = Server::start(traffic, args.records.journal.as_deref())?;
    let control = control::listen(options, server.clone()).await?;
    let metrics = OptionFuture::from(
        args.metrics.as_deref().map(|address| serve_metrics(address, server.journal().clone())),
    )
    .await
    .transpose()?;
    plans.into_iter().try_for_each(|plan| server.add_target(plan).map(drop))?;
    write_kubeconfig(&args, &server)?;

    let (mut helpers, mut scratch) = (JoinSet::new(), None);
    for found in &profiles {
        let (run, _) =
            server.arm(&found.loaded, Arming { seed: args.tuning.seed, ..Arming::default() })?;
        server.engine().start(run, Duration::ZERO, None);
        // A container with no shell and no writable folder can still serve profiles without commands.
        if found.loaded.profile().has_commands() {
            let scratch = match &scratch {
                Some(scratch) => scratch,
                None => scratch.insert(Scratch::new()?),
            };
            let real_servers = targets::real_servers(
                &server.targets(),
                args.targets.kubeconfig.as_deref(),
                args.targets.context.as_deref(),
                scratch,
            )?;
            helpers.spawn(run_commands(
                server.clone(),
                run,
                found.loaded.profile().clone(),
                real_servers,
            ));
        }
    }
    greet(&server, &control.address, metrics.as_ref().map(|(address, _)| address.to_string()));
    if args.until_stdin_closes {
        stop_when_stdin_closes(stop.clone());
    }
    let time_is_up = tokio::select! {
        failed = control.serving => return failed.map(|()| Status::Environment),
        Some(()) = OptionFuture::from(metrics.map(|(_, serving)| serving)) => false,
        Some(()) = OptionFuture::from(args.lifetime.map(tokio::time::sleep)) => true,
        () = stop.cancelled() => false,
    };
    conclude(&args, &server, time_is_up)
}

fn control_options(args: &Serve) -> Result<control::Options, Error> {
    Ok(control::Options {
        address: args.control.clone(),
        token: files::token(args.credentials.control_token_file.as_deref())?,
        cert: args.credentials.control_cert.clone(),
        key: args.credentials.control_key.clone(),
        client_ca: args.control_client_ca.clone(),
        keepalive: args.keepalive,
    })
}

async fn plan_targets(args: &Serve) -> Result<Vec<brownout_server::TargetPlan>, Error> {
    let mut plans = targets::plan_specs(&args.targets.target, args.targets.config.as_deref())?;
    let Some(kubeconfig) = &args.targets.kubeconfig else {
        return args.targets.context.as_ref().map_or(Ok(plans), |_| {
            Err(Error::invalid(
                "--context has no kubeconfig to choose from",
                "add --kubeconfig FILE",
            ))
        });
    };
    let Some(out) = &args.write_kubeconfig else {
        return Err(Error::invalid(
            "clients need a kubeconfig of their own to trust Brownout",
            "add --write-kubeconfig OUT",
        ));
    };
    files::check_writable("--write-kubeconfig", out)?;
    let is_out = |path: std::path::PathBuf| {
        path.canonicalize().is_ok_and(|path| out.canonicalize().is_ok_and(|out| out == path))
    };
    if std::env::split_paths(kubeconfig).any(is_out) {
        return Err(Error::invalid(
            "--write-kubeconfig would overwrite the kubeconfig itself",
            "name another file",
        ));
    }
    let cluster =
        targets::plan_cluster(kubeconfig, args.targets.context.as_deref(), args.kubeconfig_listen)
            .await?;
    cluster.check_reachable().await?;
    plans.push(cluster);
    Ok(plans)
}

fn write_kubeconfig(args: &Serve, server: &Server) -> Result<(), Error> {
    let Some((path, text)) = args
        .write_kubeconfig
        .as_ref()
        .zip(server.targets().into_iter().find_map(|target| target.kubeconfig))
    else {
        return Ok(());
    };
    files::write_whole(path, &text, false).map_err(|error| {
        Error::environment(
            format!("cannot write {}: {error}", path.display()),
            "make room on the disk",
        )
    })
}

fn greet(server: &Server, control: &str, metrics: Option<String>) {
    let mut greeting = json!({"control": control, "targets": {}});
    for target in server.targets() {
        greeting["targets"][&target.name] =
            target.endpoints.iter().map(|endpoint| endpoint.listen.to_string()).collect();
    }
    if let Some(metrics) = metrics {
        greeting["metrics"] = metrics.into();
    }
    output::print(greeting);
}

fn stop_when_stdin_closes(stop: CancellationToken) {
    // A thread of its own, because a blocked read would keep the runtime from shutting down.
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        stop.cancel();
    });
}

async fn run_commands(
    server: Arc<Server>,
    run: RunId,
    profile: Profile,
    real_servers: Environment,
) {
    let mut commands = Commands::new(&profile, real_servers);
    let progress = || server.journal().verdicts(|verdicts| verdicts.progress(run, Patience::FULL));
    while let Some(progress) = progress().filter(|progress| progress.waiting_for.is_some()) {
        progress.due.into_iter().for_each(|task| commands.start(task));
        if let Ok(finished) = tokio::time::timeout(LOOK_EVERY, commands.next()).await {
            server.engine().record(finished.event(run, |text| server.redact(text)));
        }
    }
}

/// Ends every run. A server that was just told to stop, and asked for no report, exits 0.
fn conclude(args: &Serve, server: &Server, time_is_up: bool) -> Result<Status, Error> {
    let journal = server.journal();
    for run in journal.verdicts(|verdicts| {
        verdicts
            .judges()
            .filter(|(_, judge)| !judge.has_ended())
            .map(|(run, _)| run)
            .collect::<Vec<_>>()
    }) {
        server.end(run, EndReason::Timeout);
    }
    let report = Report::new(
        journal.verdicts(|verdicts| verdicts.judges().map(|(_, judge)| judge.report()).collect()),
    );
    if let Some(failure) = journal.failure() {
        output::error(&failure);
    }
    if !args.records.reports.report.is_empty() || (time_is_up && !report.runs.is_empty()) {
        report.runs.iter().for_each(|run| output::note(run.to_text(|_, word| word)));
        return args.records.reports.finish(&report);
    }
    Ok(Status::Pass)
}
