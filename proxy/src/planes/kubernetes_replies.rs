//! Gets Kubernetes replies in a form that faults can read, and hands them to those faults.

use std::sync::Arc;

use brownout_journal::{Call, Kind};
use brownout_profiles::Fault;
use brownout_rules::Hit;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, IF_NONE_MATCH,
    SEC_WEBSOCKET_EXTENSIONS,
};
use http::{HeaderMap, Response, StatusCode};

use super::kubernetes_watch::Watch;
use crate::faults::documents::{self, MAX_DOCUMENT_BYTES};
use crate::faults::{refused_version, stale_read};
use crate::framing::Framing;
use crate::http::body::{Filter, Frames, MAX_INSPECTED_BYTES, Outgoing};
use crate::http::exchange::Exchange;
use crate::http::head::text;
use crate::kubernetes::events::Encoding;
use crate::kubernetes::status::error_status;
use crate::kubernetes::{JSON, PROTOBUF, versions};
use crate::offload;

/// Asks for a response that faults can read. A watch must always be one, as a rule may come at any time.
pub(super) fn negotiate(exchange: &Exchange, headers: &mut HeaderMap) {
    let flow = &exchange.flow;
    let may_be_edited = flow.may_face(|fault| documents::edits(fault, flow.call()));
    if may_be_edited || flow.call().kind == Kind::Watch || needs_version(exchange) {
        headers.remove(ACCEPT_ENCODING);
        headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    }
    if may_be_edited {
        headers.remove(IF_NONE_MATCH);
        let accept = text(headers, ACCEPT)
            .replace(PROTOBUF, JSON)
            .replace("application/cbor", JSON)
            .replace("application/yaml", JSON);
        if let Some(accept) = accept.parse().ok().filter(|_| !accept.is_empty()) {
            headers.insert(ACCEPT, accept);
        }
    }
}

/// Whether a fault with a memory must know the version in this call's reply.
fn needs_version(exchange: &Exchange) -> bool {
    let call = exchange.flow.call();
    match call.verb.as_deref() {
        Some("list") => {
            exchange.memory().refused_versions.concern(call) || stale_read::is_armed(exchange)
        }
        Some("create" | "update" | "patch") => {
            matches!(call.subresource.as_deref(), None | Some("status"))
                && !call.dry_run
                && stale_read::is_armed(exchange)
        }
        _ => false,
    }
}

async fn note_version(exchange: &Exchange, response: &mut Response<Outgoing>) {
    let call = exchange.flow.call();
    let is_list = call.verb.as_deref() == Some("list");
    let (body, _) = response.body_mut().peek(|read| read.len() > MAX_DOCUMENT_BYTES).await;
    let read = if is_list { versions::of_list } else { versions::of_object };
    let version = offload::run(body.len(), move || read(&body)).await;
    if let Some(version) = version {
        exchange.memory().history.timeline(call).note(exchange.flow.target().now(), version);
    }
    if is_list {
        // A list that cannot be read might hold any version, and none must be refused wrongly.
        exchange.memory().refused_versions.handed_out(call, version.unwrap_or(0));
    }
}

/// In a stage, lets a finding say what each write changed.
pub(super) async fn note_stored(exchange: &Exchange, response: &mut Response<Outgoing>) {
    let (body, _) = response.body_mut().peek(|read| read.len() > MAX_INSPECTED_BYTES).await;
    versions::of_object(&body).into_iter().for_each(|version| exchange.flow.stored(version));
}

pub(super) fn is_edit_in_stage(call: &Call, status: StatusCode) -> bool {
    call.stage.is_some()
        && status.is_success()
        && call.writes_work()
        && matches!(call.verb.as_deref(), Some("update" | "patch"))
}

/// For a reply that is no watch.
pub(super) async fn filter_document(exchange: &Exchange, response: &mut Response<Outgoing>) {
    if !response.status().is_success() || response.body().frames.is_none() {
        return;
    }
    if is_edit_in_stage(exchange.flow.call(), response.status()) {
        Box::pin(note_stored(exchange, response)).await;
    }
    if needs_version(exchange) {
        Box::pin(note_version(exchange, response)).await;
    }
    if response.status() == StatusCode::OK
        && exchange.flow.is_facing(|fault| documents::edits(fault, exchange.flow.call()))
    {
        Box::pin(documents::edit(exchange, response)).await;
    }
}

/// Records the failure of a watch from a refused version, before its headers could pass for a success.
pub(super) fn refuse_watch(exchange: &Exchange) -> Option<Hit> {
    let (error, hit) = refused_version::again(exchange)?;
    exchange.end(refused_version::outcome(&error_status(&error, exchange), &hit));
    Some(hit)
}

pub(super) fn follow_watch(
    exchange: &Arc<Exchange>,
    response: &mut Response<Outgoing>,
    refusal: Option<Hit>,
) {
    let content_type = text(response.headers(), CONTENT_TYPE);
    let framing = match content_type.split(';').next() {
        _ if response.headers().contains_key(CONTENT_ENCODING) => Framing::Opaque,
        Some(JSON) => Framing::Lines,
        Some(PROTOBUF) => Framing::LengthPrefixed,
        _ => Framing::Opaque,
    };
    let encoding =
        if framing == Framing::LengthPrefixed { Encoding::Protobuf } else { Encoding::Json };
    response.body_mut().filter(|frames| {
        Watch::new(exchange.clone(), frames, framing, encoding, refusal).into_frames()
    });
}

pub(super) fn follow_websocket_watch(
    exchange: &Arc<Exchange>,
    frames: Frames,
    refusal: Option<Hit>,
) -> Frames {
    // The upgrade names no content type. The server serves CRDs in JSON only, which the first event then shows.
    let negotiated_json = exchange.flow.may_face(|fault| matches!(fault, Fault::Patch(_)));
    let in_protobuf =
        text(&exchange.head.headers, ACCEPT).starts_with(PROTOBUF) && !negotiated_json;
    let encoding = if in_protobuf { Encoding::Protobuf } else { Encoding::Json };
    Watch::new(exchange.clone(), frames, Framing::WebSocket, encoding, refusal).into_frames()
}
