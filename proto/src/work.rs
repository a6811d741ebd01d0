//! The new work that a test supplies for `reconciles`.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use crate::subject::Subjects;
use crate::v1::subject_event::Event;
use crate::v1::task::Which;
use crate::v1::work::Stage;
use crate::v1::{self};
use crate::{Control, Error};

const LOOK_EVERY: Duration = Duration::from_millis(50);
pub(crate) const REHEARSAL: &str = "{name: rehearsal, expect: [reconciles: {within: 30s}]}";

type Giving = Pin<Box<dyn Future<Output = Result<(), String>> + Send>>;

#[derive(Clone)]
pub(crate) struct Supply {
    pub give: Arc<dyn Fn(String) -> Giving + Send + Sync>,
    /// The subject has acted on such work with no faults.
    pub is_rehearsed: bool,
}

impl Supply {
    pub async fn announce(&self, id: u64, subjects: &Subjects) {
        let work = v1::Work { stage: Some(Stage::Available(true)), ..Default::default() };
        subjects.tell(id, Event::Work(work)).await;
    }

    /// Gives new work to each `reconciles` of a run, when it is due.
    pub async fn attend(
        &self,
        id: u64,
        mut control: Control,
        subjects: &Subjects,
    ) -> Result<Infallible, Error> {
        loop {
            let status = control.status(v1::StatusRequest { id }).await?.into_inner();
            for task in status.runs.into_iter().flat_map(|run| run.due) {
                let Some(Which::Reconciles(expectation)) = task.which else { continue };
                let name = format!("work-{:08x}", RandomState::new().hash_one(id) as u32);
                let rehearsed = self.is_rehearsed.then_some(Stage::ReactsWithoutFaults(true));
                let given = Stage::Given(format!("the test gave {name}"));
                for stage in rehearsed.into_iter().chain([given]) {
                    let work = v1::Work { expectation, name: name.clone(), stage: Some(stage) };
                    subjects.tell(id, Event::Work(work)).await;
                }
                (self.give)(name).await.map_err(Error::NoWork)?;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
