//! Lets a client's repeats share one description.
//!
//! The heaviest traffic is a client that hammers, and the journal keeps tens of thousands of its calls.

use std::sync::{Arc, Mutex};

use brownout_base::lock;
use brownout_journal::Call;

const SLOTS: usize = 64;

/// By the client's port. Clients that meet in a slot only share less.
pub(crate) struct LatestCalls([Mutex<Option<Arc<Call>>>; SLOTS]);

impl Default for LatestCalls {
    fn default() -> Self {
        Self([const { Mutex::new(None) }; SLOTS])
    }
}

impl LatestCalls {
    pub fn share(&self, call: Call) -> Arc<Call> {
        let mut latest = lock(&self.0[usize::from(call.client.port()) % SLOTS]);
        match &*latest {
            Some(same) if **same == call => same.clone(),
            _ => latest.insert(Arc::new(call)).clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use brownout_journal::Kind;
    use brownout_profiles::Protocol;

    use super::*;

    #[test]
    fn only_equal_calls_are_shared() {
        let calls = LatestCalls::default();
        let call = Call::on_loopback(Kind::Request, "apiserver", Protocol::Kubernetes);
        let first = calls.share(call.clone());
        assert!(Arc::ptr_eq(&first, &calls.share(call.clone())));

        let in_the_same_slot = (call.client.ip(), call.client.port() + SLOTS as u16).into();
        for other in [
            Call { client: in_the_same_slot, ..call.clone() },
            Call { stage: Some("delete".into()), ..call.clone() },
        ] {
            calls.share(call.clone());
            assert_eq!(*calls.share(other.clone()), other);
        }
    }
}
