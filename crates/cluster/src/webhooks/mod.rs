//! Makes the webhooks of a manifest work in a cluster that runs no containers.

mod certificates;
mod own;

pub(crate) use certificates::{issue_certificates, serving_secret, wants_authority};
pub(crate) use own::keep_own_webhooks;
