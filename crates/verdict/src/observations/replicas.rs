//! Each replica's lives, and its part in the election.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_journal::{Event, ReplicaChange};

use super::run::RunState;
use super::timeline::{ProgramLane, Recorder};
use crate::flows::{Moment, Turn};

/// It is empty where there is only one, until that is frozen.
#[derive(Default)]
pub(crate) struct Replicas(BTreeMap<u8, Replica>);

#[derive(Default)]
pub(crate) struct Replica {
    /// In its present life.
    pub part: Part,
    /// Its claim to the Lease is on its way.
    pub is_claiming: bool,
    pub thawed_at: Option<Duration>,
    recorder: Recorder,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    #[default]
    Starting,
    Candidate,
    HasLed,
}

impl Replicas {
    pub fn observe(&mut self, moment: Moment<'_>, run: &RunState) {
        if let Event::Replica { replica, change, .. } = *moment.event {
            let replica = self.0.entry(replica).or_default();
            match change {
                ReplicaChange::Started => {
                    (replica.part, replica.thawed_at) = (Part::Starting, None);
                    replica.recorder.start_life(run);
                }
                ReplicaChange::Stopping | ReplicaChange::Frozen => {
                    replica.recorder.end_life(None, run)
                }
                ReplicaChange::Exited { exit } => replica.recorder.end_life(Some(exit), run),
                ReplicaChange::Thawed => {
                    replica.thawed_at = Some(run.now);
                    replica.recorder.start_life(run);
                }
            }
        }
        let Some((attempt, turn)) = moment.traffic.filter(|(it, _)| run.is_direct(&it.call.target))
        else {
            return;
        };
        let Some(replica) = self.0.get_mut(&attempt.call.replica()) else { return };
        replica.recorder.observe(moment, run);
        if attempt.call.is_election() {
            let claims = attempt.call.claims_lease();
            let has_won = claims && moment.event.reply().is_some_and(|reply| reply.is_accepted());
            replica.part = replica.part.max(if has_won { Part::HasLed } else { Part::Candidate });
            replica.is_claiming = claims && turn == Turn::Began;
        }
    }

    pub fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    pub fn get(&self, number: u8) -> Option<&Replica> {
        self.0.get(&number)
    }

    pub fn last_thaw(&self) -> Option<Duration> {
        self.0.values().filter_map(|it| it.thawed_at).max()
    }

    pub fn lanes(&self, run: &RunState) -> Vec<ProgramLane> {
        let lane = |(number, it): (&u8, &Replica)| ProgramLane {
            name: format!("replica {number}"),
            ..it.recorder.program_lane(run)
        };
        self.0.iter().filter(|_| self.are_several()).map(lane).collect()
    }
}
