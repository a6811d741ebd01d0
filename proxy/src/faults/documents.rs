//! Faults that rewrite a JSON document: `patch`, and `hideApi` and `staleApi` in discovery.

use brownout_engine::{Call, Flow};
use brownout_profiles::Fault;
use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_LENGTH, ETAG, TRANSFER_ENCODING};
use serde_json::Value;

use super::{hide_api, patch, stale_api};
use crate::http::body::Outgoing;
use crate::http::exchange::Exchange;

/// A longer reply passes unchanged, and leaves a gap in the journal.
const MAX_DOCUMENT_BYTES: usize = 32 << 20;

pub(crate) fn edits(fault: &Fault, call: &Call) -> bool {
    match fault {
        Fault::HideApi(_) | Fault::StaleApi(_) => {
            matches!(call.path.as_deref(), Some("/apis" | "/apis/"))
        }
        Fault::Patch(_) => {
            let holds_objects =
                matches!(call.subresource.as_deref(), None | Some("status" | "scale"));
            call.resource.is_some()
                && holds_objects
                && matches!(call.verb.as_deref(), Some("get" | "list" | "watch"))
        }
        _ => false,
    }
}

pub(crate) async fn edit(exchange: &Exchange, response: &mut Response<Outgoing>) {
    let flow = &exchange.flow;
    let call = exchange.flow.call();
    if response.body().frames.is_none() || !flow.is_facing(|fault| edits(fault, call)) {
        return;
    }
    let (body, whole) = response.body_mut().peek(|read| read.len() > MAX_DOCUMENT_BYTES).await;
    if body.len() > MAX_DOCUMENT_BYTES {
        return flow.target().gap(format!(
            "the reply to {call} is over the limit of {} MiB for editing, and passed unchanged",
            MAX_DOCUMENT_BYTES >> 20
        ));
    }
    let change = |fault: &Fault, document: &mut Value| match fault {
        Fault::HideApi(api) => hide_api::edit_discovery(api, document),
        Fault::StaleApi(api) => stale_api::edit_discovery(api, document),
        Fault::Patch(options) => {
            patch::edit_reply(options, document, call.verb.as_deref() == Some("list"))
        }
        _ => false,
    };
    if let Some(edited) = whole.then(|| rewritten(flow, &body, change)).flatten() {
        response.headers_mut().remove(ETAG);
        response.headers_mut().remove(TRANSFER_ENCODING);
        response.headers_mut().insert(CONTENT_LENGTH, edited.len().into());
        *response.body_mut() = Bytes::from(edited).into();
    }
}

/// The document after its faults. Only a fault that changes something counts as a hit.
pub(crate) fn rewritten(
    flow: &Flow,
    json: &[u8],
    change: impl Fn(&Fault, &mut Value) -> bool,
) -> Option<Vec<u8>> {
    let mut document: Value = serde_json::from_slice(json).ok()?;
    let hits =
        flow.decide_part(|fault| edits(fault, flow.call()) && change(fault, &mut document.clone()));
    let changed =
        hits.iter().fold(false, |changed, hit| change(hit.fault(), &mut document) | changed);
    changed.then(|| format!("{document}\n").into_bytes())
}
