//! `brownout serve`.

mod profiles;

use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::Client;
use brownout_conductor::compare_named_work;
use brownout_conductor::{Update, Updates};
use brownout_host::{files, signals};
use brownout_journal::EndReason;
use brownout_project::access::APISERVER;
use brownout_report::Report;
use brownout_server::{Kubeconfig, Server, TargetPlan, control, serve_metrics};
use futures_util::future::OptionFuture;
use profiles::Applied;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::linux::{PlannedCapture, RunningCapture};
use crate::spec::ServeSpec;

/// Checks everything, and changes nothing.
async fn plan(spec: &ServeSpec) -> Result<(Vec<TargetPlan>, Option<PlannedCapture<'_>>), Error> {
    spec.profiles.iter().try_for_each(|found| found.loaded.check_no_restarts())?;
    let plans = plan_targets(spec).await?;
    let capture = OptionFuture::from(spec.capture.as_ref().map(PlannedCapture::new));
    let capture = capture.await.transpose()?;
    let captured = capture.iter().flat_map(PlannedCapture::shapes);
    let shapes: Vec<_> = plans.iter().map(TargetPlan::shape).chain(captured).collect();
    spec.profiles.iter().try_for_each(|found| found.loaded.check_targets(&shapes))?;
    Ok((plans, capture))
}

/// The nftables rules that [`serve`] would load.
pub async fn capture_rules(spec: &ServeSpec) -> Result<String, Error> {
    Ok(plan(spec).await?.1.map(|capture| capture.rules()).unwrap_or_default())
}

/// Gives the verdict, unless it was just told to stop and no report was asked for.
pub async fn serve(
    spec: &ServeSpec,
    traffic: Handle,
    updates: &Updates,
) -> Result<Option<Report>, Error> {
    let (plans, mut captured) = plan(spec).await?;
    captured.as_mut().map(|captured| captured.prepare(&spec.control.address)).transpose()?;
    let is_capturing = captured.is_some();

    let stop = signals::stop_requests()?;
    let interrupted = signals::interruptions()?;
    let server = Server::start(traffic, spec.journal.as_deref())?;
    let control = control::listen(spec.control.clone(), server.clone()).await?;
    let metrics = OptionFuture::from(
        spec.metrics.as_deref().map(|address| serve_metrics(address, server.journal().clone())),
    )
    .await
    .transpose()?;
    plans.into_iter().try_for_each(|plan| server.add_target(plan).map(drop))?;
    write_kubeconfig(spec, &server)?;
    let started =
        OptionFuture::from(captured.map(|captured| captured.start(spec.lifetime, &server)))
            .await
            .transpose()?
            .flatten();
    let (mut capturing, time_left) = started.unzip();
    let is_spent = is_capturing && capturing.is_none();
    if is_spent {
        tracing::warn!("the time limit ran out before this start, so nothing is captured");
    }
    let applied =
        Applied::arm(spec, &server, if is_spent { &[] } else { &spec.profiles }, updates)?;
    let metrics_address = metrics.as_ref().map(|(address, _)| address.to_string());
    updates.send(Update::Output(&greeting(&server, &control.address, metrics_address)));
    if spec.until_stdin_closes {
        signals::stop_when_stdin_closes(stop.clone());
    }

    let reader = async |target: &str| match server.callers_kubeconfig(target) {
        Some(kubeconfig) => Client::of_callers(&kubeconfig).await.ok(),
        None if target == APISERVER && spec.targets.cluster.kubeconfig().is_some() => {
            Client::new(&spec.targets.cluster.resolve().ok()?).await.ok()
        }
        None => None,
    };
    let mut services = std::pin::pin!(async {
        tokio::select! {
            never = compare_named_work(&server, reader) => match never {},
            failed = control.serving => failed,
            Some(()) = OptionFuture::from(metrics.map(|(_, serving)| serving)) => Ok(()),
            () = stop.cancelled() => Ok(()),
        }
    });
    let lifetime = if is_spent { Some(Duration::ZERO) } else { time_left.or(spec.lifetime) };
    let ends_with_verdict = is_capturing && spec.lifetime.is_none() && !spec.profiles.is_empty();
    let ending = tokio::select! {
        ended = &mut services => ended.map(|()| None),
        Some(lost) = OptionFuture::from(capturing.as_mut().map(RunningCapture::keep)) => Err(lost),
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
    let report = conclude(spec, &server, by_itself.is_some() || is_capturing, updates);
    if spec.capture.as_ref().is_some_and(|capture| capture.stay) && by_itself.is_some() {
        services.await?;
    }
    ending.and(report)
}

async fn plan_targets(spec: &ServeSpec) -> Result<Vec<TargetPlan>, Error> {
    let mut plans = spec.targets.plan()?;
    let choice = &spec.targets.cluster;
    if choice.kubeconfig().is_none() {
        return choice.context().map_or(Ok(plans), |_| {
            Err(Error::invalid(
                "--context has no kubeconfig to choose from",
                "add --kubeconfig FILE",
            ))
        });
    }
    let Some(out) = &spec.write_kubeconfig else {
        return Err(Error::invalid(
            "clients need a kubeconfig of their own to trust Brownout",
            "add --write-kubeconfig OUT",
        ));
    };
    files::check_writable("--write-kubeconfig", out)?;
    check_replaceable(out)?;
    let mut cluster = choice.resolve()?.plan(spec.kubeconfig_listen).await?;
    cluster.check_reachable().await?;
    // Whoever can read the kubeconfig can read its folder.
    cluster.copy_token_into(files::folder_of(out));
    plans.push(cluster);
    Ok(plans)
}

/// Brownout writes JSON with one context. Any other kubeconfig is the user's, and may hold their only credentials.
fn check_replaceable(out: &std::path::Path) -> Result<(), Error> {
    let is_kubeconfig = Kubeconfig::read(out.as_os_str()).is_ok_and(|found| found.has_users());
    let json = std::fs::read(out).ok().and_then(|text| serde_json::from_slice::<Value>(&text).ok());
    let is_own =
        json.is_some_and(|json| json["contexts"].as_array().is_some_and(|all| all.len() == 1));
    if is_kubeconfig && !is_own {
        return Err(Error::invalid(
            format!(
                "--write-kubeconfig {}: it would overwrite a kubeconfig that Brownout did not write",
                out.display()
            ),
            "name another file",
        ));
    }
    Ok(())
}

fn write_kubeconfig(spec: &ServeSpec, server: &Server) -> Result<(), Error> {
    let Some((path, text)) = spec
        .write_kubeconfig
        .as_ref()
        .zip(server.targets().into_iter().find_map(|target| target.kubeconfig))
    else {
        return Ok(());
    };
    files::write_whole(path, &text, false).map_err(|error| files::unwritten(path, error))
}

fn greeting(server: &Server, control: &str, metrics: Option<String>) -> String {
    let mut greeting = json!({"control": control, "targets": {}});
    for target in server.targets() {
        greeting["targets"][&target.name] =
            target.endpoints.iter().map(|endpoint| endpoint.listen.to_string()).collect();
    }
    if let Some(metrics) = metrics {
        greeting["metrics"] = metrics.into();
    }
    greeting.to_string()
}

fn conclude(
    spec: &ServeSpec,
    server: &Server,
    wants_verdict: bool,
    updates: &Updates,
) -> Result<Option<Report>, Error> {
    let journal = server.journal();
    let report = Report::new(journal.verdicts(|verdicts| {
        verdicts.judges().map(|(_, judge)| brownout_report::RunReport::of(judge)).collect()
    }));
    if let Some(failure) = journal.failure() {
        updates.send(Update::Failure(&failure));
    }
    if !spec.reports.is_empty() || (wants_verdict && !report.runs.is_empty()) {
        report.runs.iter().for_each(|run| updates.send(Update::Verdict(run)));
        return spec.reports.write(&report).map(|()| Some(report));
    }
    Ok(None)
}
