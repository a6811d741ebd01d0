//! `status` on an `http` target: the user's own reply, or an error as that service would put it.

use brownout_profiles::faults::Status;
use bytes::Bytes;
use http::{HeaderName, Response, StatusCode};
use serde_json::Value;

use crate::http::exchange::Exchange;
use crate::service::dialect::{Complaint, Dialect, Worded};

const PLACEHOLDER: &str = "{requestId}";

/// An operator that copies errors into a status loops only if no two are alike.
pub(super) fn request_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

pub(super) fn with_fresh_id(text: &str) -> String {
    text.replace(PLACEHOLDER, &request_id())
}

/// What an error says. A service's has an id even if the user's words have no place for one.
pub(super) fn message(options: &Status, code: StatusCode, id: &str, is_service: bool) -> String {
    let words = options.message.as_deref().or(code.canonical_reason()).unwrap_or("Error");
    match words.contains(PLACEHOLDER) {
        false if is_service || options.message.is_none() => format!("{words}, request {id}"),
        _ => words.replace(PLACEHOLDER, id),
    }
}

pub(super) fn response(
    options: &Status,
    status: StatusCode,
    exchange: &Exchange,
) -> Response<Bytes> {
    let (id, is_service) = (request_id(), exchange.session.route.issuer.is_some());
    let is_error = status.as_u16() >= 400;
    let is_document =
        |text: &&String| serde_json::from_str::<Value>(text).is_ok_and(|it| it.is_object());
    let whole_body = match (&options.body, &options.message) {
        (Some(Value::String(text)), _) => Some(text.clone()),
        (Some(document), _) => Some(document.to_string()),
        (None, message) if is_error && is_service => message.as_ref().filter(is_document).cloned(),
        (None, Some(message)) if options.reason.is_none() => Some(format!("{message}\n")),
        (None, _) => (!is_error).then(String::new),
    };
    let Worded { status, headers, body } = match whole_body {
        Some(body) => verbatim(status, body.replace(PLACEHOLDER, &id)),
        None => {
            let dialect = Dialect::of(&exchange.head, exchange.flow.call().operation.is_some());
            let message = match (&options.message, dialect.is_aws()) {
                (None, true) => status.canonical_reason().unwrap_or("Error").into(),
                (_, is_aws) => message(options, status, &id, is_service && !is_aws),
            };
            let code = options.reason.as_deref();
            dialect.word(&Complaint { status, code, message: &message, request_id: &id })
        }
    };
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let own =
        options.headers.iter().map(|(name, value)| (&**name, value.replace(PLACEHOLDER, &id)));
    for (name, value) in headers.into_iter().chain(own) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value.try_into()) {
            response.headers_mut().insert(name, value);
        }
    }
    response
}

fn verbatim(status: StatusCode, body: String) -> Worded {
    let is_json =
        serde_json::from_str::<Value>(&body).is_ok_and(|it| it.is_object() || it.is_array());
    let content_type = if is_json { "application/json" } else { "text/plain; charset=utf-8" };
    let headers = Vec::from_iter((!body.is_empty()).then(|| ("content-type", content_type.into())));
    Worded { status, headers, body }
}
