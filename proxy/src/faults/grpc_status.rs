//! `grpcStatus` and `etcdError`. etcd's clients know its errors by their exact text.

use brownout_profiles::Fault;
use brownout_profiles::faults::EtcdError;
use brownout_rules::Hit;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};
use http_body::Frame;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::etcd::{self, gateway};
use crate::http::body::Outgoing;
use crate::http::exchange::Exchange;
use crate::http::head::text;

const RESOURCE_EXHAUSTED: u8 = 8;
const OUT_OF_RANGE: u8 = 11;
const UNAVAILABLE: u8 = 14;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

pub(crate) fn code_and_message(fault: &Fault) -> (u8, &str) {
    match fault {
        Fault::GrpcStatus(status) => (status.code.0, &status.message),
        Fault::EtcdError(EtcdError::NoLeader) => (UNAVAILABLE, "etcdserver: no leader"),
        Fault::EtcdError(EtcdError::LeaderChanged) => (UNAVAILABLE, "etcdserver: leader changed"),
        Fault::EtcdError(EtcdError::TooManyRequests) => {
            (RESOURCE_EXHAUSTED, "etcdserver: too many requests")
        }
        Fault::EtcdError(EtcdError::NoSpace) => {
            (RESOURCE_EXHAUSTED, "etcdserver: mvcc: database space exceeded")
        }
        Fault::EtcdError(EtcdError::Compacted) => {
            (OUT_OF_RANGE, "etcdserver: mvcc: required revision has been compacted")
        }
        _ => (UNAVAILABLE, "etcdserver: request timed out"),
    }
}

/// Whether etcd could end this RPC with `error`.
pub(super) fn could_answer(error: EtcdError, exchange: &Exchange) -> bool {
    let requires_leader = ["hasleader", "grpc-metadata-hasleader"]
        .into_iter()
        .any(|name| text(&exchange.head.headers, name) == "true");
    match (exchange.flow.call().method.as_deref().unwrap_or_default(), error) {
        // Any other watch outlasts an election. Compaction ends one with a message, not a status.
        ("Watch", _) => error == EtcdError::NoLeader && requires_leader,
        (method, EtcdError::NoSpace) => {
            matches!(method, "Put" | "Txn" | "LeaseGrant" | "Lock" | "Campaign" | "Proclaim")
        }
        (method, EtcdError::Compacted) => {
            matches!(method, "Range" | "RangeStream" | "Txn" | "Compact" | "HashKV")
        }
        _ => true,
    }
}

/// Over gRPC, a response that is all headers.
pub(super) fn respond(fault: &Fault, hit: &Hit, exchange: &Exchange) -> Response<Outgoing> {
    let (mut response, content_type) = match last_frame(fault, hit, exchange).into_trailers() {
        Ok(trailers) => {
            let mut response = Response::new(Outgoing::default());
            *response.headers_mut() = trailers;
            (response, "application/grpc")
        }
        Err(frame) => {
            let mut response = Response::new(frame.into_data().unwrap_or_default().into());
            *response.status_mut() = gateway::http_status(code_and_message(fault).0);
            (response, "application/json")
        }
    };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Records the error, and gives it as the end of a response: trailers, or on the gateway JSON.
pub(super) fn last_frame(fault: &Fault, hit: &Hit, exchange: &Exchange) -> Frame<Bytes> {
    let (code, message) = code_and_message(fault);
    let message = &super::service_status::with_fresh_id(message);
    let call = exchange.flow.call();
    if call.gateway {
        exchange
            .end(hit.reply().with_code(gateway::http_status(code).as_u16()).with_detail(message));
        return Frame::data(gateway::error_body(code, message, etcd::is_stream(call)).into());
    }
    exchange.end(hit.reply().with_code(code).with_detail(message));
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", u16::from(code).into());
    if let Ok(message) = utf8_percent_encode(message, ESCAPED).to_string().try_into() {
        trailers.insert("grpc-message", message);
    }
    Frame::trailers(trailers)
}
