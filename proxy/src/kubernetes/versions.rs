//! Resource versions: the one that a read asks for, and the one that a reply holds.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use brownout_journal::{Call, Kind, RequestHead};
use serde_json::Value;

use super::protobuf::{Envelope, List, Object};
use crate::http::head::Head;
use crate::memory::refused_versions::Wanted;

/// By the rules of the API server's storage layer.
pub(crate) fn wanted(call: &Call, head: &Head) -> Wanted {
    if call.continues {
        let version = continue_token(head).and_then(|token| token["rv"].as_u64());
        return version.map_or(Wanted::Latest, Wanted::Exactly);
    }
    let Some(version) = call.resource_version.as_ref().and_then(|version| version.parse().ok())
    else {
        return Wanted::Latest;
    };
    let is_exact = match head.query("resourceVersionMatch").first().map(String::as_str) {
        _ if version == 0 => false,
        _ if call.kind == Kind::Watch => !call.whole_state,
        None | Some("") => {
            let is_paged = head
                .query("limit")
                .first()
                .is_some_and(|limit| limit.parse::<u64>().is_ok_and(|limit| limit > 0));
            is_paged && call.verb.as_deref() == Some("list")
        }
        Some(rule) => rule == "Exact",
    };
    if is_exact { Wanted::Exactly(version) } else { Wanted::AtLeast(version) }
}

fn continue_token(head: &Head) -> Option<Value> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(head.query("continue").first()?).ok()?;
    serde_json::from_slice(&json).ok()
}

/// The request's continue token, changed to go on from the same key at the latest version.
pub(super) fn inconsistent_continue_token(head: &Head) -> Option<String> {
    let mut token = continue_token(head)?;
    *token.get_mut("rv")? = (-1).into();
    Some(BASE64_URL_SAFE_NO_PAD.encode(token.to_string()))
}

pub(crate) fn of_list(body: &[u8]) -> Option<u64> {
    Envelope::content_or_json::<List>(body)?.metadata?.resource_version.parse().ok()
}

pub(crate) fn of_object(body: &[u8]) -> Option<u64> {
    Envelope::content_or_json::<Object>(body)?.metadata?.resource_version?.parse().ok()
}
