//! Tells when the subject has started, although its refused dials may be invisible.
//!
//! Every in-cluster client first reads its token, and every resolver its resolv.conf. For other
//! targets there are only the pod's counters of failed dials.

use std::path::Path;
use std::time::{Duration, Instant};

use brownout_base::Error;
use brownout_inject::sidecar::{ACCOUNT_COPY, SHARED, shapes};
use brownout_journal::RunId;
use brownout_net::{DialEstimate, failed_dials};
use brownout_profiles::Profile;
use brownout_rules::Engine;

const LOOK_EVERY: Duration = Duration::from_millis(10);

pub(super) struct Cue {
    reads: brownout_net::Reads,
    failed_dials: Option<u64>,
}

impl Cue {
    pub fn watch(profile: &Profile) -> Result<Self, Error> {
        let reads =
            brownout_net::Reads::watch(&[Path::new(SHARED), &Path::new(SHARED).join(ACCOUNT_COPY)])
                .map_err(|error| {
                    Error::environment(
                        format!("cannot watch for the subject's start: {error}"),
                        "raise the node's sysctl fs.inotify.max_user_instances",
                    )
                })?;
        let closes_another = profile.faults.iter().any(|rule| {
            rule.inject.closes_endpoint() && shapes().iter().all(|shape| shape.name != rule.target)
        });
        Ok(Self {
            reads,
            failed_dials: (closes_another && !brownout_net::DialCounter::is_available())
                .then(failed_dials),
        })
    }

    /// On a busy node, the subject can start, dial and exit between two looks. So its time counts
    /// from the last look that found nothing.
    pub async fn start_run(&self, engine: &Engine, run: RunId) {
        let mut last_absent = Instant::now();
        loop {
            let (look, on_journal_clock) = (Instant::now(), engine.now());
            if engine.has_started(run) || self.has_come() {
                break;
            }
            last_absent = look;
            engine.note_absent(run, on_journal_clock);
            tokio::time::sleep(LOOK_EVERY).await;
        }
        DialEstimate::subject_started_since(last_absent);
        engine.start_primed(run);
    }

    fn has_come(&self) -> bool {
        self.reads.any() || self.failed_dials.is_some_and(|before| failed_dials() > before)
    }
}
