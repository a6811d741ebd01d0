//! Several replicas of a workload in one run, around the hub that faults and judges them.

use std::cell::Cell;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use brownout_base::Error;
use brownout_cluster::{Fields, Ledger};
use brownout_conductor::{ArmedRun, Replicas, Stop};
use brownout_journal::{Event, Exit, ReplicaChange, RunId};
use brownout_project::profiles::Found;
use brownout_proto::v1::{self, exit::How, subject_event};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::original::LOOK_EVERY;
use super::{Workload, pods, start};
use crate::Instance;
use crate::link::{self, ORDER_PORT, Order, Pass, Role, Signal, Standing};
use crate::lives::{LifeRecorder, Lives};
use crate::pod::Pod;
use crate::run::{Duty, RemoteRun};

/// Kubernetes' own default, between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(30);
const ORDER_TIME: Duration = Duration::from_secs(30);

pub(super) struct PodReplicas<'a> {
    workload: &'a Workload<'a>,
    found: &'a Found,
    ledger: &'a Ledger,
    group: &'a Group,
}

/// What outlasts one call.
pub(super) struct Group {
    pub run: RemoteRun,
    hub: Pod,
    hub_address: IpAddr,
    secret: String,
    replicas: Vec<Replica>,
}

#[derive(Default)]
struct Replica {
    starts: Cell<u32>,
    lives: Mutex<Option<Lives<Life>>>,
    state: Rc<State>,
}

#[derive(Default)]
struct State {
    has_exited: Cell<bool>,
    /// Its exit has been asked for.
    is_stopping: Cell<bool>,
}

/// Passes on the output and the exit of one pod.
struct Life {
    run: RemoteRun,
    hub: Pod,
    replica: u8,
    state: Rc<State>,
}

impl Group {
    /// Starts the hub, which arms the profile. Time zero is a replica's first dial.
    pub async fn start(
        workload: &Workload<'_>,
        found: &Found,
        ledger: &Ledger,
        replicas: u8,
    ) -> Result<Self, Error> {
        let mut secret = [0; 16];
        aws_lc_rs::rand::fill(&mut secret).map_err(Error::internal)?;
        let secret = format!("{:x}", u128::from_be_bytes(secret));
        let twin = workload.twin(Some(found), found, ledger.run_id().unwrap_or_default())?;
        let manifest = pods::hub(&twin, &Role::Hub { secret: secret.clone(), replicas })?;
        let hub = start::start_pod(ledger, &manifest, &twin.path, workload.updates).await?;
        let status = hub.client.get(&hub.path()).await?.unwrap_or_default();
        let hub_address = status.text("/status/podIP").parse().map_err(Error::internal)?;
        let instance = Instance::in_pod(hub.clone(), false, workload.updates).await?;
        let id = instance.ids_of(None).await?.pop().unwrap_or_default();
        let run = RemoteRun { instance, id, duty: Duty::Everything };
        let replicas = (0..replicas).map(|_| Replica::default()).collect();
        Ok(Self { run, hub, hub_address, secret, replicas })
    }

    pub fn with<'a>(
        &'a self,
        workload: &'a Workload<'a>,
        found: &'a Found,
        ledger: &'a Ledger,
    ) -> PodReplicas<'a> {
        PodReplicas { workload, found, ledger, group: self }
    }

    pub async fn catch_up(&self) -> Result<(), Error> {
        for replica in &self.replicas {
            if let Some(lives) = &mut *replica.lives.lock().await {
                lives.catch_up().await?;
            }
        }
        Ok(())
    }

    pub async fn follow(&self) -> Error {
        loop {
            sleep(2 * LOOK_EVERY).await;
            if let Err(error) = self.catch_up().await {
                return error;
            }
        }
    }

    fn numbered(&self, number: u8) -> &Replica {
        &self.replicas[usize::from(number) - 1]
    }

    /// One that has exited needs none.
    async fn signal(&self, number: u8, signal: Signal) -> Result<(), Error> {
        let replica = self.numbered(number);
        let Some(lives) = &mut *replica.lives.lock().await else { return Ok(()) };
        let Err(error) = order::<()>(&lives.pod, &signal).await else { return Ok(()) };
        lives.catch_up().await?;
        if replica.state.has_exited.get() { Ok(()) } else { Err(error) }
    }
}

impl Replicas for PodReplicas<'_> {
    fn run(&self) -> RunId {
        self.group.run.id
    }

    async fn record(&self, event: Event) -> Result<(), Error> {
        match event {
            Event::Replica { replica, change, .. } => tell(&self.group.hub, replica, change).await,
            other => self.group.run.record(other).await,
        }
    }

    async fn start(&self, number: u8) -> Result<(), Error> {
        let Self { workload, found, ledger, group } = *self;
        let replica = group.numbered(number);
        let former = replica.lives.lock().await.take();
        replica.state.has_exited.set(false);
        replica.state.is_stopping.set(false);
        if let Some(former) = former {
            ledger.delete(&former.pod.path()).await?;
        }
        replica.starts.update(|starts| starts + 1);
        let mut twin = workload.twin(None, found, ledger.run_id().unwrap_or_default())?;
        twin.mount_claims(&workload.model, number - 1, ledger.client()).await?;
        let pass = Pass { secret: group.secret.clone(), replica: number };
        let role = Role::Replica { hub: group.hub_address, pass };
        let mut manifest =
            pods::replica(&twin, &format!("{number}-{}", replica.starts.get()), &role)?;
        pods::allow_signals(&mut manifest, found.loaded.profile(), workload.may_be_root);
        let pod = start::start_pod(ledger, &manifest, &twin.path, workload.updates).await?;
        let (run, hub, state) = (group.run.clone(), group.hub.clone(), replica.state.clone());
        let lives = Lives::new(Life { run, hub, replica: number, state }, pod).await?;
        *replica.lives.lock().await = Some(lives);
        Ok(())
    }

    async fn stop(&self, number: u8, how: Stop) -> Result<(), Error> {
        let (group, began) = (self.group, Instant::now());
        let state = &group.numbered(number).state;
        state.is_stopping.set(true);
        if how == Stop::Gracefully {
            group.signal(number, Signal::Terminate).await?;
        }
        let mut is_killed = false;
        while !state.has_exited.get() {
            if !is_killed && (how == Stop::Crash || began.elapsed() > GRACE) {
                group.signal(number, Signal::Kill).await?;
                is_killed = true;
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    async fn freeze(&self, number: u8, is_frozen: bool) -> Result<(), Error> {
        self.group.signal(number, if is_frozen { Signal::Freeze } else { Signal::Thaw }).await
    }

    fn has_exited(&self, number: u8) -> bool {
        let state = &self.group.numbered(number).state;
        state.has_exited.get() && !state.is_stopping.get()
    }

    async fn leader(&self) -> Result<Option<u8>, Error> {
        order(&self.group.hub, &Order::Look).await.map(|it: Standing| it.leader)
    }

    async fn is_calm(&self) -> Result<bool, Error> {
        order(&self.group.hub, &Order::Look).await.map(|it: Standing| it.is_calm)
    }
}

impl LifeRecorder for Life {
    async fn times(&self) -> Result<[Option<SystemTime>; 2], Error> {
        self.run.times().await
    }

    async fn record_life(&mut self, events: Vec<v1::SubjectEvent>) -> Result<(), Error> {
        let (mut lines, mut exit) = (Vec::new(), None);
        for event in events.into_iter().filter_map(|it| it.event) {
            match event {
                // With their times, the lines of another pod would make these look like repeats.
                subject_event::Event::Output(_) => {
                    lines.push(v1::SubjectEvent { event: Some(event), time: None })
                }
                subject_event::Event::Started(v1::SubjectStarted { reports_output: false }) => {
                    order::<Standing>(&self.hub, &Order::NoteLostLog { replica: self.replica })
                        .await?;
                }
                subject_event::Event::Exited(v1::Exit { how: Some(How::Code(code)) }) => {
                    exit = Some(Exit { code: Some(code), signal: None })
                }
                _ => {}
            }
        }
        self.run.record_life(lines).await?;
        if let Some(exit) = exit.filter(|_| !self.state.is_stopping.get()) {
            tell(&self.hub, self.replica, ReplicaChange::Exited { exit }).await?;
        }
        self.state.has_exited.update(|has_exited| has_exited || exit.is_some());
        Ok(())
    }
}

async fn tell(hub: &Pod, replica: u8, change: ReplicaChange) -> Result<(), Error> {
    order::<Standing>(hub, &Order::Record { replica, change }).await.map(drop)
}

async fn order<T: DeserializeOwned>(pod: &Pod, order: &impl Serialize) -> Result<T, Error> {
    let mut stream = pod.client.dial_pod(&pod.namespace, &pod.name, ORDER_PORT).await?;
    let exchange = async {
        link::send(&mut stream, order).await?;
        link::receive::<Result<T, String>>(&mut stream).await
    };
    match tokio::time::timeout(ORDER_TIME, exchange).await.unwrap_or_else(|it| Err(it.into())) {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(cause)) => Err(Error::environment(
            format!("in the pod {}, {cause}", pod.title()),
            "give the operator's container a `runAsUser`, which the sidecar then gets too",
        )),
        Err(error) => Err(Error::environment(
            format!("the sidecar of {} does not answer: {error}", pod.title()),
            "give --image the image of this version of Brownout",
        )),
    }
}
