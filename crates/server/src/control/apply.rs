//! `Apply` and `Hold`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use brownout_base::{Blame, Error};
use brownout_journal::RunId;
use brownout_profiles::{LoadedProfile, library, suggest};
use brownout_proto::v1::apply_request::Profile;
use brownout_proto::v1::{self};
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

use super::convert::duration;
use crate::{Arming, Server};

/// A start time that passed longer ago shows that the clocks disagree.
const LATEST_START: Duration = Duration::from_secs(5);
const EARLIEST_START: Duration = Duration::from_secs(24 * 3600);

pub(super) fn apply(
    server: &Server,
    request: v1::ApplyRequest,
) -> Result<v1::ApplyResponse, Status> {
    let loaded = load(&request)?;
    let ttl = duration("ttl", request.ttl)?;
    if ttl.is_some_and(|ttl| ttl.is_zero()) {
        return Err(Error::invalid("`ttl` is zero", "leave it unset for no limit").into());
    }
    let wait = request.start_time.map(time_until).transpose()?.unwrap_or_default();
    let also_watched: Vec<_> = request.targets.into_values().collect();
    also_watched.iter().try_for_each(|name| server.require_target(name))?;
    let cursor = server.engine().cursor();
    let (id, seed) = server.arm(
        &loaded,
        Arming { seed: request.seed, job: request.job, also_watched, ..Arming::default() },
    )?;
    server.engine().start(id, wait, ttl);
    Ok(v1::ApplyResponse { id, cursor, seed, has_commands: loaded.profile().has_commands() })
}

fn load(request: &v1::ApplyRequest) -> Result<LoadedProfile, Error> {
    let (source, text) = match &request.profile {
        Some(Profile::Builtin(name)) => {
            let unknown = |hint| {
                let cause = format!("there is no built-in profile named `{name}`");
                Error::new(Blame::NotFound, cause).with_help(hint)
            };
            (name.as_str(), library::find(name).map_err(unknown)?)
        }
        Some(Profile::Text(text)) => {
            (if request.source.is_empty() { "profile" } else { &request.source }, text.as_str())
        }
        None => return Err(Error::invalid("no profile is given", "set `builtin` or `text`")),
    };
    let mut loaded = LoadedProfile::read(source, text.as_bytes(), &request.params)?;
    let named = loaded.profile().target_names();
    if let Some(stray) =
        request.targets.keys().find(|name| *name != "*" && !named.contains(&name.as_str()))
    {
        return Err(Error::invalid(
            format!("the mapping names `{stray}`, but the profile has no such target"),
            suggest(stray, &named),
        ));
    }
    if !loaded.profile().steps.is_empty() && !request.caller_runs_steps {
        return Err(Error::invalid(
            "the profile has `steps`, and the server runs no commands",
            "do their work in the test, or use `brownout ctl apply`",
        ));
    }
    loaded.check_no_restarts()?;
    loaded.rename_targets(&request.targets)?;
    Ok(loaded)
}

fn time_until(start: prost_types::Timestamp) -> Result<Duration, Error> {
    match SystemTime::try_from(start).map(|start| start.duration_since(SystemTime::now())) {
        Ok(Ok(wait)) if wait <= EARLIEST_START => Ok(wait),
        Ok(Err(passed)) if passed.duration() <= LATEST_START => Ok(Duration::ZERO),
        _ => Err(Error::invalid(
            "the start time is over 5 s ago, or over a day away, by the server's clock",
            "synchronise the clocks",
        )),
    }
}

/// Clears its run when dropped, which happens however the stream ends.
struct Held {
    server: Arc<Server>,
    id: RunId,
    _permit: OwnedSemaphorePermit,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.server.engine().clear(Some(self.id));
    }
}

pub(super) fn hold(
    server: Arc<Server>,
    request: v1::ApplyRequest,
    permit: OwnedSemaphorePermit,
) -> Result<BoxStream<'static, Result<v1::HoldResponse, Status>>, Status> {
    let applied = apply(&server, request)?;
    let held = Held { server, id: applied.id, _permit: permit };
    let until_cleared = async move {
        held.server.engine().cleared(held.id).await;
        drop(held);
    };
    let end = stream::once(until_cleared).filter_map(|()| std::future::ready(None));
    Ok(stream::iter([Ok(v1::HoldResponse { applied: Some(applied) })]).chain(end).boxed())
}
