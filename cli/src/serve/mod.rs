//! `brownout serve`.

mod profiles;
mod state;

use std::time::Duration;

use brownout_engine::EndReason;
use brownout_engine::verdict::Report;
use brownout_server::{Error, Server, control, serve_metrics};
use futures_util::future::OptionFuture;
use serde_json::json;
use tokio::runtime::Handle;

use crate::args::{CAPTURE_CONTROL, Serve};
use crate::linux::{Captured, Capturing};
use crate::{Status, files, output, signals, sources, targets};
use profiles::Applied;
pub use state::State;

pub async fn serve(args: Serve, traffic: Handle) -> Result<Status, Error> {
    let profiles = sources::load_together(&args.profile, &args.tuning.params())?;
    profiles.iter().try_for_each(|found| found.loaded.check_no_restarts())?;
    args.records.reports.check()?;
    let options = control_options(&args)?;
    let plans = plan_targets(&args).await?;
    let mut captured =
        OptionFuture::from(args.is_capturing().then(|| Captured::plan(&args))).await.transpose()?;
    let shapes: Vec<_> = plans
        .iter()
        .map(brownout_server::TargetPlan::shape)
        .chain(captured.iter().flat_map(Captured::shapes))
        .collect();
    profiles.iter().try_for_each(|found| found.loaded.check_targets(&shapes))?;
    match &mut captured {
        Some(captured) if args.capturing.dry_run => {
            output::print(captured.rules());
            return Ok(Status::Pass);
        }
        Some(captured) => captured.prepare(&args)?,
        None => {}
    }

    let (stop, interrupted) = (signals::stop_requests()?, signals::interruptions()?);
    let server = Server::start(traffic, args.records.journal.as_deref())?;
    let control = control::listen(options, server.clone()).await?;
    let metrics = OptionFuture::from(
        args.metrics.as_deref().map(|address| serve_metrics(address, server.journal().clone())),
    )
    .await
    .transpose()?;
    plans.into_iter().try_for_each(|plan| server.add_target(plan).map(drop))?;
    write_kubeconfig(&args, &server)?;
    let started = OptionFuture::from(captured.map(|captured| captured.start(&args, &server)))
        .await
        .transpose()?
        .flatten();
    let (mut capturing, time_left) = started.unzip();
    let is_spent = args.is_capturing() && capturing.is_none();
    if is_spent {
        tracing::warn!("the time limit ran out before this start, so nothing is captured");
    }
    let applied = Applied::arm(&args, &server, if is_spent { &[] } else { &profiles })?;
    greet(&server, &control.address, metrics.as_ref().map(|(address, _)| address.to_string()));
    if args.until_stdin_closes {
        signals::stop_when_stdin_closes(stop.clone());
    }

    let mut services = std::pin::pin!(async {
        tokio::select! {
            failed = control.serving => failed,
            Some(()) = OptionFuture::from(metrics.map(|(_, serving)| serving)) => Ok(()),
            () = stop.cancelled() => Ok(()),
        }
    });
    let lifetime = if is_spent { Some(Duration::ZERO) } else { time_left.or(args.lifetime) };
    let ends_with_verdict = args.is_capturing() && args.lifetime.is_none() && !profiles.is_empty();
    let ending = tokio::select! {
        ended = &mut services => ended.map(|()| None),
        Some(lost) = OptionFuture::from(capturing.as_mut().map(Capturing::keep)) => Err(lost),
        Some(()) = OptionFuture::from(lifetime.map(tokio::time::sleep)) => Ok(Some(EndReason::Timeout)),
        () = applied.decided(), if ends_with_verdict => Ok(Some(EndReason::Finished)),
    };
    let by_itself = ending.as_ref().ok().copied().flatten();
    server
        .open_runs()
        .into_iter()
        .for_each(|run| server.end(run, by_itself.unwrap_or(EndReason::Timeout)));
    if let Some(capturing) = capturing {
        // Both tokens follow the same signal, in either order.
        tokio::task::yield_now().await;
        capturing.stop(by_itself.is_none() && !interrupted.is_cancelled()).await;
    }
    let status = conclude(&args, &server, by_itself.is_some() || args.is_capturing());
    if args.capturing.stay && by_itself.is_some() {
        services.await?;
    }
    ending.and(status)
}

impl Serve {
    fn is_capturing(&self) -> bool {
        !self.capturing.capture.is_empty()
    }
}

fn control_options(args: &Serve) -> Result<control::Options, Error> {
    Ok(control::Options {
        address: args.control.clone().unwrap_or_else(|| {
            if args.is_capturing() { CAPTURE_CONTROL } else { brownout_proto::DEFAULT_ADDRESS }
                .into()
        }),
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
    files::write_whole(path, &text, false).map_err(|error| files::unwritten(path, error))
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

/// A server that was just told to stop, and asked for no report, exits 0.
fn conclude(args: &Serve, server: &Server, wants_verdict: bool) -> Result<Status, Error> {
    let journal = server.journal();
    let report = Report::new(
        journal.verdicts(|verdicts| verdicts.judges().map(|(_, judge)| judge.report()).collect()),
    );
    if let Some(failure) = journal.failure() {
        output::error(&failure);
    }
    if !args.records.reports.report.is_empty() || (wants_verdict && !report.runs.is_empty()) {
        report.runs.iter().for_each(|run| output::note(run.to_text(|_, word| word)));
        return args.records.reports.finish(&report);
    }
    Ok(Status::Pass)
}
