//! Tells when the subject has started, although its refused dials may be invisible.
//!
//! Every in-cluster client first reads its token, and every resolver its resolv.conf. For other
//! targets there are only the pod's counters of failed dials.

use std::path::Path;

use brownout_base::Error;
use brownout_inject::sidecar::{ACCOUNT_COPY, SHARED, shapes};
use brownout_net::failed_dials;
use brownout_profiles::Profile;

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

    pub fn has_come(&self) -> bool {
        self.reads.any() || self.failed_dials.is_some_and(|before| failed_dials() > before)
    }
}
