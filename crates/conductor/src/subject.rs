//! What the conductor needs of whatever it judges.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::Ledger;
use brownout_end_state::ServiceContents;
use brownout_host::process::Environment;
use brownout_journal::{ClockUse, EndReason};
use brownout_net::Network;
use brownout_profiles::{Profile, Step};
use brownout_project::profiles::Found;
use brownout_report::RunReport;
use brownout_server::Server;
use serde_json::Value;

use crate::run::ArmedRun;
use crate::traffic::Traffic;

/// A program that can be run many times, each time afresh.
pub trait Subject {
    type Trial<'a>: Trial
    where
        Self: 'a;

    /// Readies the ground for one run. It gives `None` after a request to stop.
    async fn prepare<'a>(&'a mut self, plan: &'a Plan) -> Result<Option<Self::Trial<'a>>, Error>;

    /// In place of a run, once a rehearsal has shown that it cannot work.
    fn declare_unfit(&mut self, plan: &Plan, reason: &str) -> Result<RunReport, Error>;

    /// Runs with no faults have turned out to fail these `reconciles` too. A journal that outlives its run must say so.
    fn retract_last_failure(&mut self, _expectations: &[usize]) {}

    fn has_replicas_for(&self, _: &Profile) -> bool {
        false
    }

    fn has_fast_clock_for(&self, _: &Profile) -> bool {
        false
    }

    /// Adds to the journal of the last run that was no rehearsal, and gives its report anew.
    fn amend_last(&mut self, _: ClockUse) -> Option<RunReport> {
        None
    }
}

/// One run of a subject. The conductor calls these in order, and always `end`.
pub trait Trial {
    type Run: ArmedRun;

    fn ground(&self) -> &Ground;

    /// The faults that are due at time zero are in force before the subject can make a call.
    async fn arm(&self) -> Result<Self::Run, Error>;

    /// Starts the subject. A later call starts it again, after `stop` if it still runs.
    async fn start(&self, run: &Self::Run, stop: Option<Stop>) -> Result<(), Error>;

    /// Carries out a step that is no command. Returns false while there is no leader for it.
    async fn disturb(&self, run: &Self::Run, step: &Step) -> Result<bool, Error>;

    /// Looks after the run as it goes, and returns only if something other than the subject fails.
    async fn watch(&self, run: &Self::Run) -> Error;

    /// Makes the verdict final, removes the work, and stops the subject. A verdict stands even if the removal fails.
    async fn end(
        self,
        run: Option<Self::Run>,
        ending: Ending,
    ) -> (Option<RunReport>, Result<(), Error>);
}

#[derive(Clone)]
pub struct Plan {
    pub found: Found,
    pub purpose: Purpose,
    /// By default, as long as the profile can need.
    pub timeout: Option<Duration>,
    /// The time in which the subject is idle is skipped. Only the conductor sets it.
    pub is_fast: bool,
    /// A lone copy has the second replica's name, which shows what in the cluster depends on who leads.
    pub is_renamed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A profile that the user has named, and how many follow it.
    Listed { runs_after: usize },
    /// A profile that Brownout has made up, which no command repeats.
    Generated,
    /// No faults, and no report.
    Rehearsal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// SIGTERM, and some time to heed it.
    Gracefully,
    Crash,
}

impl Stop {
    pub fn of(step: &Step) -> Self {
        if step.crash { Self::Crash } else { Self::Gracefully }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The judge has nothing left to wait for, time has run out, or the user has asked.
    Ended(EndReason),
    /// A rehearsal has learned what it could.
    Rehearsed { is_fit: bool },
    /// Something other than the subject has failed.
    Aborted,
}

/// What one run acts on.
pub struct Ground {
    /// There is none where Brownout has no cluster to write to.
    pub ledger: Option<Ledger>,
    pub traffic: Arc<dyn Traffic>,
    /// Stages need a server in this process.
    pub server: Option<Arc<Server>>,
    /// Targets whose traffic is not the subject's.
    pub indirect: Vec<String>,
    /// Of the profile's commands.
    pub environment: Environment,
    /// Where the subject serves webhooks. No work is created until they accept a connection.
    pub webhook_ports: BTreeSet<u16>,
    /// The one that those ports are in.
    pub network: Network,
    /// Objects of the cluster's own manifests that wait for those webhooks too.
    pub deferred: Vec<Value>,
    /// They are compared with the cluster.
    pub services: Vec<Arc<dyn ServiceContents>>,
}

impl Ground {
    /// For a subject that serves no webhook that Brownout knows of.
    pub fn new(
        ledger: Option<Ledger>,
        traffic: Arc<dyn Traffic>,
        environment: Environment,
    ) -> Self {
        Self {
            ledger,
            traffic,
            server: None,
            indirect: Vec::new(),
            environment,
            webhook_ports: BTreeSet::new(),
            network: Network::default(),
            deferred: Vec::new(),
            services: Vec::new(),
        }
    }
}
