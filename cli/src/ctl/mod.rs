//! `brownout ctl`: a client of one or more running servers.

mod apply;
mod inspect;
mod pod;
mod verify;

use brownout_engine::Task;
use brownout_proto::v1::{self, clear_request::Which};
use brownout_proto::{Access, Control, connect};
use brownout_server::Error;
use brownout_server::control::convert::{from_task, to_subject_event};
use futures_util::future::join_all;
use tonic::Code;

use crate::args::{Action, CAPTURE_CONTROL, Ctl};
use crate::commands::Finished;
use crate::{Status, files, output};

/// One server.
struct Instance {
    address: String,
    control: Control,
    /// What its messages start with, where there are several.
    prefix: String,
    pod: Option<(pod::Pod, pod::Forward)>,
}

pub async fn ctl(mut args: Ctl) -> Result<Status, Error> {
    if args.control.is_empty() {
        let is_capturing = brownout_proto::unix_path(CAPTURE_CONTROL)
            .is_some_and(|path| std::os::unix::net::UnixStream::connect(path).is_ok());
        args.control.push(
            if is_capturing { CAPTURE_CONTROL } else { brownout_proto::DEFAULT_ADDRESS }.into(),
        );
    }
    let access = access(&args)?;
    let dial = async || match args.pods.find().await {
        Ok(pods) if pods.is_empty() => {
            join_all(
                args.control
                    .iter()
                    .map(|address| Instance::connect(address, &access, args.control.len() > 1)),
            )
            .await
        }
        Ok(pods) => {
            let several = pods.len() > 1;
            join_all(pods.into_iter().map(|pod| Instance::in_pod(pod, several))).await
        }
        Err(error) => vec![Err(error)],
    };
    let dial_all = async || dial().await.into_iter().collect::<Result<Vec<_>, _>>();
    match &args.action {
        Action::Apply(apply) => {
            let profiles = crate::sources::load_together(
                std::slice::from_ref(&apply.profile),
                &apply.tuning.params(),
            )?;
            apply::apply(&dial_all().await?, apply, &profiles).await
        }
        Action::Clear { which } => clear(dial().await, which.as_deref()).await,
        Action::Status { json } => inspect::status(&dial_all().await?, *json).await,
        Action::Events(events) => inspect::events(&dial_all().await?, events).await,
        Action::Forward => forward(&dial_all().await?).await,
        Action::Verify(verify) => verify::verify(&dial_all().await?, verify).await,
    }
}

async fn forward(instances: &[Instance]) -> Result<Status, Error> {
    let [Instance { pod: Some((_, forward)), .. }] = instances else {
        return Err(Error::invalid(
            "`forward` takes exactly one pod",
            "name it with --pod NS/NAME",
        ));
    };
    let stop = crate::signals::stop_requests()?;
    crate::signals::stop_when_stdin_closes(stop.clone());
    output::print(serde_json::json!({"control": forward.address}));
    stop.cancelled().await;
    Ok(Status::Pass)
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
    let results =
        join_all(instances.into_iter().map(async |instance| instance?.clear_named(which).await))
            .await;
    let mut failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    let last = failures.pop();
    failures.iter().for_each(output::error);
    last.map_or(Ok(Status::Pass), Err)
}

impl Instance {
    async fn connect(address: &str, access: &Access, one_of_several: bool) -> Result<Self, Error> {
        let control = connect(address, access).await.map_err(|error| match error {
            brownout_proto::Error::Settings(cause) => {
                Error::invalid(cause, "check --control and the flags beside it")
            }
            other => Error::environment(
                other,
                "start `brownout serve`, or name its address with --control",
            ),
        })?;
        Ok(Self {
            address: address.into(),
            control,
            prefix: if one_of_several { format!("{address}: ") } else { String::new() },
            pod: None,
        })
    }

    async fn in_pod(pod: pod::Pod, one_of_several: bool) -> Result<Self, Error> {
        let forward = pod.forward().await?;
        let instance = Self::connect(&forward.address, &Access::default(), false).await?;
        let prefix = if one_of_several { format!("{}: ", pod.title()) } else { String::new() };
        Ok(Self { address: pod.title(), prefix, pod: Some((pod, forward)), ..instance })
    }

    fn control(&self) -> Control {
        self.control.clone()
    }

    fn failure(&self, status: tonic::Status) -> Error {
        match status.code() {
            Code::InvalidArgument
            | Code::NotFound
            | Code::AlreadyExists
            | Code::Unauthenticated => {
                Error::Invalid(format!("{}{}", self.prefix, status.message()))
            }
            Code::ResourceExhausted | Code::FailedPrecondition => {
                Error::Environment(format!("{}{}", self.prefix, status.message()))
            }
            _ => Error::environment(
                format!("the call to {} failed: {}", self.address, status.message()),
                "check that Brownout still runs there, and that both sides agree on TLS and certificates",
            ),
        }
    }

    async fn status(&self, id: u64) -> Result<v1::StatusResponse, Error> {
        Ok(self
            .control()
            .status(v1::StatusRequest { id })
            .await
            .map_err(|status| self.failure(status))?
            .into_inner())
    }

    async fn clear(&self, which: Which) -> Result<Vec<u64>, Error> {
        Ok(self
            .control()
            .clear(v1::ClearRequest { which: Some(which) })
            .await
            .map_err(|status| self.failure(status))?
            .into_inner()
            .ids)
    }

    async fn clear_named(&self, which: Option<&str>) -> Result<(), Error> {
        let wanted = match which.map(|text| text.parse().map_err(|_| text)) {
            None => vec![Which::All(true)],
            Some(Ok(id)) => vec![Which::Id(id)],
            Some(Err(name)) => self.ids_of(Some(name)).await?.into_iter().map(Which::Id).collect(),
        };
        let mut cleared = Vec::new();
        for which in wanted {
            cleared.extend(self.clear(which).await?.iter().map(u64::to_string));
        }
        output::print(format!(
            "{}{}",
            self.prefix,
            if cleared.is_empty() {
                "nothing was armed".into()
            } else {
                format!("cleared {}", cleared.join(", "))
            }
        ));
        Ok(())
    }

    /// The ids of the profiles of that name, or of all, oldest first. There is at least one.
    async fn ids_of(&self, name: Option<&str>) -> Result<Vec<u64>, Error> {
        let runs = self.status(0).await?.runs;
        let ids: Vec<_> = runs
            .iter()
            .filter(|run| name.is_none_or(|name| run.profile == name))
            .map(|run| run.id)
            .collect();
        if ids.is_empty() && self.pod.as_ref().is_some_and(|(pod, _)| pod.sidecar_has_restarted) {
            return Err(Error::environment(
                format!("the sidecar of {} has restarted, and its evidence is lost", self.address),
                "delete the pod to start afresh, or apply a profile",
            ));
        }
        if ids.is_empty() {
            let named = name.map(|name| format!(" named `{name}`")).unwrap_or_default();
            return Err(Error::invalid(
                format!("{}no profile{named} has been applied", self.prefix),
                "`brownout ctl status` lists them",
            ));
        }
        Ok(ids)
    }

    /// The commands that a run waits for, or `None` once it is over.
    async fn due(&self, id: u64) -> Result<Option<Vec<Task>>, Error> {
        let run = self.status(id).await?.runs.pop().filter(|run| !run.waiting_for.is_empty());
        Ok(run.map(|run| run.due.into_iter().filter_map(from_task).collect()))
    }

    async fn report(&self, id: u64, finished: &Finished) -> Result<(), Error> {
        self.report_events(
            id,
            to_subject_event(&finished.event(id, str::to_owned)).into_iter().collect(),
        )
        .await
    }

    async fn report_events(&self, id: u64, events: Vec<v1::SubjectEvent>) -> Result<(), Error> {
        match self.control().report_subject(v1::ReportSubjectRequest { id, events }).await {
            // The verdict came first.
            Err(status) if status.code() != Code::FailedPrecondition => Err(self.failure(status)),
            _ => Ok(()),
        }
    }
}
