//! What a service holds: as its `state` prints it, or else as far as the subject's calls tell.

use std::sync::Arc;
use std::time::Duration;

use brownout_base::{Blame, Error};
use brownout_cluster::Collection;
use brownout_end_state::{Entry, ServiceContents};
use brownout_project::services::Service;
use brownout_proxy::Effects;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::instance::{Instance, Surroundings};
use crate::pods::PodServers;

const MAX_ENTRIES: usize = 1000;
/// A server may finish in its own time, and on `tcp` no write is seen.
const READ_EVERY: Duration = Duration::from_secs(1);
/// With no write, `state` takes at most this share of the time.
const IDLE_SHARE: u32 = 20;

pub(crate) enum Servers {
    One(Arc<Instance>),
    OfPods(Arc<PodServers>),
}

pub(crate) struct Stated {
    service: Arc<Service>,
    servers: Servers,
    effects: Arc<Effects>,
    surroundings: Surroundings,
    latest: Mutex<Reading>,
}

struct Reading {
    entries: Arc<[Entry]>,
    writes: u64,
    stale_at: Instant,
}

impl Stated {
    /// Fails unless `state` works, and says the same twice.
    pub async fn begin(
        service: Arc<Service>,
        servers: Servers,
        effects: Arc<Effects>,
        surroundings: Surroundings,
    ) -> Result<Self, Error> {
        let latest = Reading { entries: Arc::default(), writes: 0, stale_at: Instant::now() };
        let stated = Self { service, servers, effects, surroundings, latest: latest.into() };
        let (first, second) = (stated.entries().await?, stated.entries().await?);
        if let Some(changed) =
            second.iter().find(|it| !first.contains(it)).or(first.get(second.len()))
        {
            let name = &stated.service.name;
            return Err(Error::invalid(
                format!(
                    "the `state` of the service `{name}` differs from one time to the next, with no subject running: {}",
                    changed.name
                ),
                "leave times, request ids and counters out of what it prints",
            ));
        }
        Ok(stated)
    }

    async fn entries(&self) -> Result<Vec<Entry>, Error> {
        let script = self.service.state.as_deref().unwrap_or_default();
        let mut entries = Vec::new();
        match &self.servers {
            Servers::One(instance) => {
                entries = Entry::all_in(&instance.run("state", script).await?)
            }
            Servers::OfPods(servers) => {
                for (pod, instance) in servers.instances().await {
                    let of_pod = Entry::all_in(&instance.run("state", script).await?).into_iter();
                    entries.extend(
                        of_pod.map(|it| Entry {
                            name: format!("{} of the pod {pod}", it.name),
                            ..it
                        }),
                    );
                }
            }
        }
        if entries.len() > MAX_ENTRIES {
            let cause = format!(
                "the `state` of the service `{}` has more than the limit of {MAX_ENTRIES} entries",
                self.service.name
            );
            return Err(Error::new(Blame::Limit, cause)
                .with_help("have it print only what the subject makes"));
        }
        for Entry { name, value } in &mut entries {
            *name = self.surroundings.server.redact(name);
            self.redact(value);
        }
        Ok(entries)
    }

    fn redact(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.surroundings.server.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.redact(it)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.redact(it)),
            _ => {}
        }
    }
}

impl ServiceContents for Stated {
    fn collection(&self) -> Collection {
        Collection::of_service(&self.service.name, true)
    }

    fn read(&self) -> BoxFuture<'_, Arc<[Entry]>> {
        Box::pin(async {
            let mut latest = self.latest.lock().await;
            let (writes, began) = (self.effects.writes(), Instant::now());
            if writes != latest.writes || began >= latest.stale_at {
                match self.entries().await {
                    Ok(entries) => latest.entries = entries.into(),
                    Err(error) => self.surroundings.fail(error),
                }
                latest.writes = writes;
                latest.stale_at = Instant::now() + READ_EVERY.max(began.elapsed() * IDLE_SHARE);
            }
            latest.entries.clone()
        })
    }
}

struct Counted {
    name: String,
    effects: Arc<Effects>,
    latest: Mutex<Arc<[Entry]>>,
}

/// For an `http` or `grpc` target with no `state`.
pub fn counted(name: &str, effects: Arc<Effects>) -> Arc<dyn ServiceContents> {
    effects.follow_afresh();
    Arc::new(Counted { name: name.into(), effects, latest: Mutex::default() })
}

impl ServiceContents for Counted {
    fn collection(&self) -> Collection {
        Collection::of_service(&self.name, false)
    }

    fn read(&self) -> BoxFuture<'_, Arc<[Entry]>> {
        Box::pin(async {
            let (mut latest, standing) = (self.latest.lock().await, self.effects.standing());
            if latest.len() != standing {
                *latest = vec![Entry::of_creation(); standing].into();
            }
            latest.clone()
        })
    }
}
