//! When each copy of a subject is started, stopped and frozen, whether it is a process or a pod.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use brownout_base::Error;
use brownout_journal::{Event, ReplicaChange, RunId};
use brownout_profiles::{Profile, ReplicaName, Step};
use futures_util::future::{join_all, try_join_all};
use tokio::time::sleep;

use crate::subject::Stop;

const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// The copies in one run, by their numbers from 1. They record their own output, and exits that nobody asked for.
pub trait Replicas {
    fn run(&self) -> RunId;

    async fn record(&self, event: Event) -> Result<(), Error>;

    async fn start(&self, replica: u8) -> Result<(), Error>;

    /// Returns once it has exited.
    async fn stop(&self, replica: u8, how: Stop) -> Result<(), Error>;

    async fn freeze(&self, replica: u8, is_frozen: bool) -> Result<(), Error>;

    fn has_exited(&self, replica: u8) -> bool;

    /// The one that last won or renewed a Lease.
    async fn leader(&self) -> Result<Option<u8>, Error>;

    /// Whether no fault is active.
    async fn is_calm(&self) -> Result<bool, Error>;
}

/// Stands where a ReplicaSet and a kubelet would.
pub struct Supervisor {
    count: u8,
    expects_failover: bool,
    /// A step has stopped these, and they have yet to come back.
    left_down: RefCell<BTreeSet<u8>>,
}

impl Supervisor {
    pub fn new(count: u8, profile: &Profile) -> Self {
        let expects_failover = profile.expects("failsOver");
        Self { count, expects_failover, left_down: RefCell::default() }
    }

    /// All of them. A later call starts them again, after `stop` if they still run.
    pub async fn start(&self, replicas: &impl Replicas, stop: Option<Stop>) -> Result<(), Error> {
        let run = replicas.run();
        if let Some(how) = stop {
            replicas.record(Event::SubjectStopping { run }).await?;
            try_join_all((1..=self.count).map(|replica| replicas.stop(replica, how))).await?;
        }
        replicas.record(Event::SubjectStarted { run, output: true }).await?;
        // None is cut short, so that each process that has started is known.
        let starts = (1..=self.count).map(|replica| self.start_one(replicas, replica));
        join_all(starts).await.into_iter().collect()
    }

    async fn start_one(&self, replicas: &impl Replicas, replica: u8) -> Result<(), Error> {
        self.left_down.borrow_mut().remove(&replica);
        if self.count > 1 {
            tell(replicas, replica, ReplicaChange::Started).await?;
        }
        replicas.start(replica).await
    }

    /// A leader that came back at once could win its own Lease, and hide a standby that never would.
    async fn awaits_successor(&self, replicas: &impl Replicas, replica: u8) -> Result<bool, Error> {
        Ok(self.expects_failover && replicas.leader().await? == Some(replica))
    }

    /// One of several that has exited comes back once no fault is active, as a kubelet's back-off would see to.
    pub async fn keep_up(&self, replicas: &impl Replicas) -> Result<Infallible, Error> {
        if self.count == 1 {
            return std::future::pending().await;
        }
        loop {
            sleep(RESTART_PAUSE).await;
            for replica in 1..=self.count {
                let is_left_down = self.left_down.borrow().contains(&replica);
                let is_due =
                    is_left_down || (replicas.has_exited(replica) && replicas.is_calm().await?);
                if is_due && !self.awaits_successor(replicas, replica).await? {
                    self.start_one(replicas, replica).await?;
                }
            }
        }
    }

    /// Returns false while there is no leader to go by.
    pub async fn disturb(&self, replicas: &impl Replicas, step: &Step) -> Result<bool, Error> {
        let leader = if self.count > 1 { replicas.leader().await? } else { Some(1) };
        if leader.is_none()
            && matches!(step.replica, Some(ReplicaName::Leader | ReplicaName::Standby))
        {
            return Ok(false);
        }
        let is_meant =
            |it: &u8| step.replica.is_none_or(|name| name.means(*it, Some(*it) == leader));
        let meant = Vec::from_iter((1..=self.count).filter(is_meant));
        if let Some(name) = step.replica.filter(|_| meant.is_empty()) {
            return Err(Error::invalid(
                format!("a step is for the replica `{name}`, and there is none"),
                "raise --replicas",
            ));
        }
        if let Some(length) = step.freeze {
            freeze(replicas, &meant, ReplicaChange::Frozen).await?;
            sleep(length.0).await;
            freeze(replicas, &meant, ReplicaChange::Thawed).await?;
        } else if meant.len() == usize::from(self.count) {
            self.start(replicas, Some(Stop::of(step))).await?;
        } else {
            for replica in meant {
                tell(replicas, replica, ReplicaChange::Stopping).await?;
                replicas.stop(replica, Stop::of(step)).await?;
                match self.awaits_successor(replicas, replica).await? {
                    true => _ = self.left_down.borrow_mut().insert(replica),
                    false => self.start_one(replicas, replica).await?,
                }
            }
        }
        Ok(true)
    }
}

async fn freeze(
    replicas: &impl Replicas,
    meant: &[u8],
    change: ReplicaChange,
) -> Result<(), Error> {
    for &replica in meant {
        tell(replicas, replica, change).await?;
        replicas.freeze(replica, change == ReplicaChange::Frozen).await?;
    }
    Ok(())
}

async fn tell(replicas: &impl Replicas, replica: u8, change: ReplicaChange) -> Result<(), Error> {
    replicas.record(Event::Replica { run: replicas.run(), replica, change }).await
}
