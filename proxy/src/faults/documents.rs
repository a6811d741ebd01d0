//! Faults that rewrite a JSON document: `patch`, and `hideApi` and `staleApi` in discovery.

use brownout_journal::Call;
use brownout_profiles::{Fault, Protocol};
use brownout_rules::Flow;
use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, ETAG, TRANSFER_ENCODING};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{hidden_crds, hide_api, patch, stale_api};
use crate::http::body::{Outgoing, decoded};
use crate::http::exchange::Exchange;
use crate::offload;

/// A longer reply passes unchanged, and leaves a gap in the journal.
pub(crate) const MAX_DOCUMENT_BYTES: usize = 32 << 20;

pub(crate) fn edits(fault: &Fault, call: &Call) -> bool {
    match fault {
        Fault::HideApi(_) if hidden_crds::are_read_by(call) => true,
        Fault::HideApi(_) | Fault::StaleApi(_) => {
            matches!(call.path.as_deref(), Some("/apis" | "/apis/"))
        }
        Fault::Patch(_) if call.protocol == Protocol::Http => true,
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
    let (body, whole) = response.body_mut().peek(|read| read.len() > MAX_DOCUMENT_BYTES).await;
    if body.len() > MAX_DOCUMENT_BYTES {
        return flow.target().gap(format!(
            "the reply to {call} is over the limit of {} MiB for editing, and passed unchanged",
            MAX_DOCUMENT_BYTES >> 20
        ));
    }
    let Some(body) = decoded(response.headers(), body, MAX_DOCUMENT_BYTES) else {
        return flow
            .target()
            .gap(format!("the reply to {call} could not be decoded, and passed unchanged"));
    };
    let flow = flow.clone();
    let length = body.len();
    let rewrite = move || {
        let shorter =
            hidden_crds::are_read_by(flow.call()).then(|| hidden_crds::leave_out(&flow, &body));
        let shorter = shorter.flatten();
        rewritten_reply(&flow, shorter.as_deref().unwrap_or(&body)).or(shorter)
    };
    let editing = offload::run(length, move || whole.then(rewrite)?);
    if let Some(edited) = editing.await {
        response.headers_mut().remove(CONTENT_ENCODING);
        response.headers_mut().remove(ETAG);
        response.headers_mut().remove(TRANSFER_ENCODING);
        response.headers_mut().insert(CONTENT_LENGTH, edited.len().into());
        *response.body_mut() = Bytes::from(edited).into();
    }
}

/// A list is parsed one item at a time, since a parsed document takes many times its size.
fn rewritten_reply(flow: &Flow, json: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    let parts = match flow.call().verb.as_deref() {
        Some("list") => {
            let items = serde_json::from_slice::<List<'_>>(json).ok()?.items;
            items.into_iter().map(|item| item.get().as_bytes()).collect()
        }
        _ => vec![json.trim_ascii_end()],
    };
    rewritten(flow, json, &parts, |fault, document| match fault {
        Fault::HideApi(api) => hide_api::edit_discovery(api, document),
        Fault::StaleApi(api) => stale_api::edit_discovery(api, document),
        Fault::Patch(options) => patch::edit_object(options, document),
        _ => false,
    })
}

pub(crate) fn rewritten_event(flow: &Flow, json: &[u8]) -> Option<Vec<u8>> {
    rewritten(
        flow,
        json,
        &[json.trim_ascii_end()],
        |fault, event| matches!(fault, Fault::Patch(options) if patch::edit_event(options, event)),
    )
}

/// `json` with its faults carried out on `parts`, which are slices of it, in order. Only a fault
/// that changes something counts as a hit.
fn rewritten(
    flow: &Flow,
    json: &[u8],
    parts: &[&[u8]],
    change: impl Fn(&Fault, &mut Value) -> bool,
) -> Option<Vec<u8>> {
    let documents = || {
        parts.iter().filter_map(|part| Some((*part, serde_json::from_slice::<Value>(part).ok()?)))
    };
    let hits = flow.decide_part(None, |fault| {
        edits(fault, flow.call())
            && documents().any(|(_, mut document)| change(fault, &mut document))
    });
    if hits.is_empty() {
        return None;
    }
    let mut edited = Vec::with_capacity(json.len());
    let mut copied = 0;
    for (part, mut document) in documents() {
        if hits.iter().fold(false, |changed, hit| change(hit.fault(), &mut document) | changed) {
            let start = part.as_ptr().addr() - json.as_ptr().addr();
            edited.extend_from_slice(&json[copied..start]);
            serde_json::to_writer(&mut edited, &document).ok()?;
            copied = start + part.len();
        }
    }
    edited.extend_from_slice(&json[copied..]);
    Some(edited)
}
