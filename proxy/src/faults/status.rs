//! `status`: an error response that the real server never sent.

use std::time::SystemTime;

use crate::service::dialect::rpc_code;
use brownout_journal::Reply;
use brownout_profiles::faults::{GrpcCode, GrpcStatus, Status};
use brownout_profiles::{Fault, Protocol};
use brownout_rules::Hit;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, DATE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use super::service_status;
use crate::http::body::Outgoing;
use crate::http::exchange::Exchange;
use crate::http::head;
use crate::http::order::Order;
use crate::kubernetes::status::{add_server_headers, error_response};

pub(crate) fn respond(options: &Status, hit: &Hit, exchange: &Exchange) -> Response<Outgoing> {
    let code = StatusCode::from_u16(options.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = match exchange.session.protocol() {
        Protocol::Kubernetes => error_response(code, options, exchange),
        _ => service_status::response(options, code, exchange),
    };
    if let Some(wait) = options.retry_after {
        response.headers_mut().insert(RETRY_AFTER, wait.0.as_secs().into());
    }
    // The API server ends an HTTP/2 connection whose caller it cannot authenticate.
    if code == StatusCode::UNAUTHORIZED
        && exchange.session.protocol() == Protocol::Kubernetes
        && exchange.session.is_h2()
    {
        exchange.session.orders.give(Order::GoAwayAfterResponses);
    }
    finish(response, hit, exchange)
}

/// A gRPC server has codes of its own for the same troubles.
pub(super) fn as_grpc(options: &Status) -> Fault {
    let status = StatusCode::from_u16(options.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let message = service_status::message(options, status, &service_status::request_id(), true);
    Fault::GrpcStatus(GrpcStatus { code: GrpcCode(rpc_code(status).0), message })
}

/// Adds the headers that every response has, and records it.
pub(super) fn finish(
    mut response: Response<Bytes>,
    hit: &Hit,
    exchange: &Exchange,
) -> Response<Outgoing> {
    let (code, length) = (response.status().as_u16(), response.body().len());
    let headers = response.headers_mut();
    if exchange.session.protocol() == Protocol::Kubernetes {
        add_server_headers(headers);
    }
    if !matches!(code, 204 | 304) {
        headers.insert(CONTENT_LENGTH, length.into());
    }
    headers.extend(
        HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now())).map(|date| (DATE, date)),
    );
    let retry_after_seconds = head::text(headers, RETRY_AFTER).parse().ok();
    // A success that is made up is no failure for the client to retry.
    let reply = if code < 400 { Reply::OK } else { hit.reply() };
    exchange.end(Reply { retry_after_seconds, ..reply.with_code(code) });
    let is_head = exchange.flow.call().method.as_deref() == Some("HEAD");
    response.map(|body| if is_head { Outgoing::default() } else { body.into() })
}
