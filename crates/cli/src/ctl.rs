//! `brownout ctl`: a client of one or more running servers.

use brownout_base::Error;
use brownout_host::process::Environment;
use brownout_host::{files, signals};
use brownout_project::profiles;
use brownout_proto::Access;
use brownout_remote::{ApplySpec, Instance, VerifySpec};
use brownout_standalone::CAPTURE_CONTROL;
use futures_util::future::join_all;

use crate::args::{Action, Ctl, Poll};
use crate::exit::Status;
use crate::{reporter, run, status, terminal};

pub async fn ctl(mut args: Ctl) -> Result<Status, Error> {
    if args.control.is_empty() {
        let is_capturing = brownout_proto::unix_path(CAPTURE_CONTROL)
            .is_some_and(|path| std::os::unix::net::UnixStream::connect(path).is_ok());
        args.control.push(
            if is_capturing { CAPTURE_CONTROL } else { brownout_proto::DEFAULT_ADDRESS }.into(),
        );
    }
    let access = access(&args)?;
    let pods = args.pods.selection()?;
    let (environment, _files) = pods.environment()?;
    let updates = reporter::updates();
    let dial = async || Instance::connect_all(&pods, &args.control, &access, &updates).await;
    let dial_all = async || dial().await.into_iter().collect::<Result<Vec<_>, _>>();
    match args.action {
        Action::Apply(apply) => {
            let spec = ApplySpec {
                profiles: profiles::load_together(&[apply.profile], &apply.tuning.params())?,
                seed: apply.tuning.seed,
                ttl: apply.ttl,
                targets: apply.map,
                environment,
            };
            brownout_remote::apply(&dial_all().await?, spec).await.map(|()| Status::Pass)
        }
        Action::Clear { which } => clear(dial().await, which.as_deref()).await,
        Action::Status { json } => status::status(&dial_all().await?, json).await,
        Action::Events(events) => status::events(&dial_all().await?, &events).await,
        Action::Forward => forward(&dial_all().await?).await,
        Action::Poll(args) => poll(&dial_all().await?, args, environment).await,
        Action::Verify(verify) => {
            let files = verify.reports.files()?;
            let params = verify.set.into_iter().collect();
            let spec = VerifySpec {
                profiles: profiles::load(verify.profile.as_slice(), &params)?,
                id: verify.id,
                timeout: verify.timeout,
                settle: verify.settle,
                is_polled: verify.polled,
                environment,
            };
            let report = match brownout_remote::verify_finished(&pods).await? {
                Some(report) => report,
                None => brownout_remote::verify(&dial_all().await?, &spec).await?,
            };
            report.runs.iter().for_each(terminal::verdict);
            run::conclude(&report, &files)
        }
    }
}

async fn forward(instances: &[Instance]) -> Result<Status, Error> {
    let Some(address) =
        instances.first().filter(|_| instances.len() == 1).and_then(Instance::forwarded_address)
    else {
        return Err(Error::invalid(
            "`forward` takes exactly one pod",
            "name it with --pod NS/NAME",
        ));
    };
    let stop = signals::stop_requests()?;
    signals::stop_when_stdin_closes(stop.clone());
    terminal::print(serde_json::json!({"control": address}));
    stop.cancelled().await;
    Ok(Status::Pass)
}

async fn poll(
    instances: &[Instance],
    args: Poll,
    environment: Environment,
) -> Result<Status, Error> {
    let params = args.set.into_iter().collect();
    let found = match args.text {
        Some(text) => vec![profiles::load_text("--text", &text, &params)?],
        None => profiles::load(args.profile.as_slice(), &params)?,
    };
    let ([instance], [found]) = (instances, found.as_slice()) else {
        return Err(Error::invalid(
            "`poll` takes one profile on one server",
            "run it once for each",
        ));
    };
    instance.status(args.id).await?;
    let stop = signals::stop_requests()?;
    signals::stop_when_stdin_closes(stop.clone());
    terminal::print(serde_json::json!({"polling": found.loaded.profile().name}));
    let polling = brownout_remote::poll(instance, args.id, found.loaded.profile(), environment);
    stop.run_until_cancelled(polling).await.transpose().map(|_| Status::Pass)
}

fn access(args: &Ctl) -> Result<Access, Error> {
    let read = |flag, path: &Option<std::path::PathBuf>| {
        path.as_deref().map(|path| files::read(flag, path)).transpose()
    };
    let mut access = Access::default();
    access.token = files::token(args.credentials.control_token_file.as_deref())?;
    access.authority = read("--control-ca", &args.control_ca)?;
    access.certificate_and_key = read("--control-cert", &args.credentials.control_cert)?
        .zip(read("--control-key", &args.credentials.control_key)?);
    Ok(access)
}

/// A server that cannot be reached is no reason to leave faults on the others.
async fn clear(
    instances: Vec<Result<Instance, Error>>,
    which: Option<&str>,
) -> Result<Status, Error> {
    if instances.len() > 1 && which.is_some_and(|which| which.parse::<u64>().is_ok()) {
        return Err(Error::invalid(
            "each server has ids of its own",
            "name the profile instead, or clear all",
        ));
    }
    let clear_one = async |instance: Result<Instance, Error>| {
        let instance = instance?;
        let ids: Vec<_> = instance.clear_named(which).await?.iter().map(u64::to_string).collect();
        terminal::print(match ids.as_slice() {
            [] => format!("{}nothing was armed", instance.prefix),
            ids => format!("{}cleared {}", instance.prefix, ids.join(", ")),
        });
        Ok(())
    };
    let results = join_all(instances.into_iter().map(clear_one)).await;
    let mut failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    let last = failures.pop();
    failures.iter().for_each(terminal::error);
    last.map_or(Ok(Status::Pass), Err)
}
