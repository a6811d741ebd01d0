//! Reads every version of some objects from a watch, for `steady` and `always`.

mod conditions;
mod invariants;

use std::convert::Infallible;

use brownout_base::Error;
use brownout_cluster::Ledger;
use brownout_journal::{Event, Sighting};
use brownout_profiles::{Expectation, Profile};
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use serde_json::Value;

use crate::run::ArmedRun;

pub(crate) struct Sentinel<'a>(Vec<LocalBoxStream<'a, Sighting>>);

impl<'a> Sentinel<'a> {
    /// No write after it has returned goes unseen.
    pub async fn post(ledger: Option<&'a Ledger>, profile: &'a Profile, work: &'a [Value]) -> Self {
        let mut watches = Vec::new();
        let Some(ledger) = ledger else { return Self(watches) };
        watches.extend(profile.expects("steady").then(|| conditions::watch(ledger, work)));
        for (index, expectation) in profile.expect.iter().flatten().enumerate() {
            if let Expectation::Always(options) = expectation
                && let Some(invariant) = &options.expression
            {
                watches.push(invariants::watch(ledger.client(), index, invariant).await);
            }
        }
        Self(watches)
    }

    pub async fn report(self, run: &impl ArmedRun) -> Result<Infallible, Error> {
        let mut sightings = stream::select_all(self.0);
        while let Some(what) = sightings.next().await {
            run.record(Event::Seen { run: run.id(), what }).await?;
        }
        std::future::pending().await
    }
}
