//! Gets Kubernetes replies in a form that faults can read, and hands them to those faults.

use std::sync::Arc;

use brownout_engine::{Flow, Kind};
use brownout_profiles::Fault;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, IF_NONE_MATCH,
    SEC_WEBSOCKET_EXTENSIONS,
};
use http::{HeaderMap, Response, StatusCode};

use super::kubernetes_watch::Watch;
use crate::faults::documents;
use crate::framing::Framing;
use crate::http::body::{Filter, Frames, Outgoing};
use crate::http::exchange::Exchange;
use crate::http::head::text;
use crate::kubernetes::{JSON, PROTOBUF};

/// Asks for a response that faults can read. A watch must always be one, as a rule may come at any time.
pub(super) fn negotiate(flow: &Flow, headers: &mut HeaderMap) {
    let may_be_edited = flow.may_face(|fault| documents::edits(fault, flow.call()));
    if may_be_edited || flow.call().kind == Kind::Watch {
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

pub(super) async fn filter(exchange: &Arc<Exchange>, response: &mut Response<Outgoing>) {
    if response.status() != StatusCode::OK {
        return;
    }
    if exchange.flow.call().kind != Kind::Watch {
        if exchange.flow.is_facing(|fault| documents::edits(fault, exchange.flow.call())) {
            Box::pin(documents::edit(exchange, response)).await;
        }
        return;
    }
    let content_type = text(response.headers(), CONTENT_TYPE);
    let framing = match content_type.split(';').next() {
        _ if response.headers().contains_key(CONTENT_ENCODING) => Framing::Opaque,
        Some(JSON) => Framing::Lines,
        Some(PROTOBUF) => Framing::LengthPrefixed,
        _ => Framing::Opaque,
    };
    let in_protobuf = framing == Framing::LengthPrefixed;
    response
        .body_mut()
        .filter(|frames| Watch::new(exchange.clone(), frames, framing, in_protobuf).into_frames());
}

pub(super) fn follow_websocket_watch(exchange: &Arc<Exchange>, frames: Frames) -> Frames {
    // The upgrade names no content type. The server serves CRDs in JSON only, which the first event then shows.
    let negotiated_json = exchange.flow.may_face(|fault| matches!(fault, Fault::Patch(_)));
    let in_protobuf =
        text(&exchange.head.headers, ACCEPT).starts_with(PROTOBUF) && !negotiated_json;
    Watch::new(exchange.clone(), frames, Framing::WebSocket, in_protobuf).into_frames()
}
