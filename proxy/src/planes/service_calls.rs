//! Forwards a call to an `http` or `grpc` target, and looks into it only where a fault or the oracle must.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use brownout_profiles::{Effect, Fault};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderMap, Request, Response, StatusCode};
use percent_encoding::percent_decode;

use crate::faults::{documents, previous_answer};
use crate::http::body::{Answer, Outgoing, decoded, has_grpc_message};
use crate::http::exchange::Exchange;
use crate::http::head::{grpc_outcome, is_grpc, text};
use crate::service::{MAX_SEEN_BYTES, ids, is_short};

/// Whether [`forward`] would do more than the exchange's own.
pub(super) fn is_looked_into(exchange: &Exchange) -> bool {
    exchange.session.protocol().is_any_api()
        && (exchange.memory().effects.are_followed() || previous_answer::may_come(exchange))
}

pub(super) async fn forward(
    exchange: &Arc<Exchange>,
    mut request: Request<Outgoing>,
    upgrading: bool,
) -> Answer {
    let (effect, effects) = (exchange.flow.call().effect(), exchange.memory().effects.clone());
    let needs_request = match effect {
        Some(Effect::Read) => !upgrading && previous_answer::may_come(exchange),
        Some(Effect::Delete) => effects.are_followed(),
        _ => false,
    };
    let asked = if needs_request { Asked::read(exchange, request.body_mut()).await } else { None };
    if let (Some(Effect::Read), Some(asked)) = (effect, &asked)
        && let Some(response) = previous_answer::repeat(exchange, asked.digest)
    {
        return Ok(response);
    }
    let mut response = exchange.forward(request, upgrading).await?;
    if effect == Some(Effect::Read) {
        asked
            .into_iter()
            .for_each(|it| previous_answer::remember(exchange, it.digest, &mut response));
        return Ok(response);
    }
    effects.note_write();
    let (status, headers) = (response.status(), response.headers().clone());
    response.body_mut().tap(MAX_SEEN_BYTES, move |body, trailers| {
        let rpc = grpc_outcome(trailers.unwrap_or(&headers)).and_then(|it| it.code);
        let is_done = status.is_success() && rpc.as_deref().is_none_or(|code| code == "0");
        let is_gone = status == StatusCode::NOT_FOUND || rpc.as_deref() == Some("5");
        match (effect, asked) {
            (Some(Effect::Create), _) if is_done => created_id(status, &headers, body)
                .into_iter()
                .for_each(|id| effects.note_created(id)),
            (Some(Effect::Delete), Some(asked)) if is_done || is_gone => {
                effects.note_deleted(&asked.text, asked.digest, is_done)
            }
            _ => {}
        }
        effects.note_write();
    });
    Ok(response)
}

/// The client will not read this reply, so what it tells must be taken from it now.
pub(super) async fn read_before_loss(exchange: &Exchange, response: &mut Response<Outgoing>) {
    if matches!(exchange.flow.call().effect(), Some(Effect::Create | Effect::Delete)) {
        response.body_mut().peek(|read| read.len() > MAX_SEEN_BYTES).await;
    }
}

pub(super) async fn filter_document(exchange: &Exchange, response: &mut Response<Outgoing>) {
    if exchange.flow.is_facing(|fault| matches!(fault, Fault::Patch(_))) && has_document(response) {
        Box::pin(documents::edit(exchange, response)).await;
    }
}

/// A reply of unknown length is awaited whole only if it says that it is JSON.
fn has_document(response: &Response<Outgoing>) -> bool {
    let media_type = text(response.headers(), CONTENT_TYPE).split(';').next().unwrap_or_default();
    let is_json = media_type.ends_with("/json") || media_type.ends_with("+json");
    response.status().is_success() && (response.body().length.is_some() || is_json)
}

/// What tells one request from another. It stays in memory.
struct Asked {
    text: String,
    digest: u64,
}

impl Asked {
    /// There is none for a body that is long, or may never end.
    async fn read(exchange: &Exchange, body: &mut Outgoing) -> Option<Self> {
        let is_rpc = is_grpc(&exchange.head.headers);
        if !is_rpc && body.frames.is_some() && !is_short(body) {
            return None;
        }
        let (bytes, _) = body.peek(|read| is_rpc && has_grpc_message(read)).await;
        let (call, uri) = (exchange.flow.call(), exchange.head.uri.to_string());
        let dialed = brownout_net::dialed_address(exchange.session.link.socket());
        let host = text(&exchange.head.headers, "host");
        let mut hasher = DefaultHasher::new();
        (dialed, host, &call.method, &call.operation, &uri, &bytes).hash(&mut hasher);
        let whole = [uri.as_bytes(), b" ", &bytes].concat();
        Some(Self {
            text: percent_decode(&whole).decode_utf8_lossy().into(),
            digest: hasher.finish(),
        })
    }
}

fn created_id(status: StatusCode, headers: &HeaderMap, body: Bytes) -> Option<String> {
    if is_grpc(headers) {
        return ids::in_grpc_message(&body);
    }
    let located = text(headers, LOCATION).rsplit('/').find(|step| !step.is_empty());
    decoded(headers, body, MAX_SEEN_BYTES)
        .and_then(|body| ids::in_document(&body))
        .or(located.map(String::from))
        // Whatever it is called, it is new.
        .or((status == StatusCode::CREATED).then(|| fastrand::u64(..).to_string()))
}
