//! `grpcStatus` and `etcdError`. etcd's clients know its errors by their exact text.

use brownout_engine::Hit;
use brownout_profiles::Fault;
use brownout_profiles::faults::EtcdError;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::http::body::Outgoing;
use crate::http::exchange::Exchange;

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

/// A response that is all headers.
pub(super) fn respond(fault: &Fault, hit: &Hit, exchange: &Exchange) -> Response<Outgoing> {
    let (code, message) = code_and_message(fault);
    exchange.end(hit.reply().with_code(code).with_detail(message));
    let mut response = Response::new(Outgoing::default());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert("grpc-status", u16::from(code).into());
    if let Ok(message) = utf8_percent_encode(message, ESCAPED).to_string().try_into() {
        headers.insert("grpc-message", message);
    }
    response
}

pub(super) fn as_trailers(response: Response<Outgoing>) -> HeaderMap {
    let mut trailers = response.into_parts().0.headers;
    trailers.remove(CONTENT_TYPE);
    trailers
}
