//! Names for values, which stay the same in every run and every release.

use aws_lc_rs::digest::{Digest, SHA256, digest};
use serde::Serialize;

pub(crate) const ID_DIGITS: usize = 8;

pub(crate) fn id_of(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    hex(&digest(&SHA256, &json))[..ID_DIGITS].into()
}

pub(crate) fn hex(digest: &Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
