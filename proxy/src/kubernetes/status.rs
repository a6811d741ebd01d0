//! Error responses as kube-apiserver writes them. Tests compare each with the real one.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use brownout_engine::Call;
use brownout_profiles::faults::Status;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde_json::{Map, Value, json};

use crate::http::exchange::Exchange;
use crate::http::head::text;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
const INJECTED: &str = "injected by Brownout";

/// What Go's `http.Error` writes.
pub(crate) fn text_response(code: StatusCode, line: &str) -> Response<Bytes> {
    response(code, PLAIN_TEXT, true, line)
}

fn response(
    code: StatusCode,
    content_type: &'static str,
    no_sniff: bool,
    line: impl std::fmt::Display,
) -> Response<Bytes> {
    let mut response = Response::new(format!("{line}\n").into());
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
        .headers_mut()
        .extend(no_sniff.then(|| (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"))));
    response
}

pub(crate) fn add_server_headers(headers: &mut HeaderMap) {
    let hex = |digits: usize| -> String {
        std::iter::repeat_with(|| fastrand::digit(16)).take(digits).collect()
    };
    if let Ok(audit_id) =
        format!("{}-{}-4{}-8{}-{}", hex(8), hex(4), hex(3), hex(3), hex(12)).try_into()
    {
        headers.insert("audit-id", audit_id);
    }
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
}

/// Clients decode an error by its content type, so JSON suits those that asked for protobuf too.
pub(crate) fn error_response(
    code: StatusCode,
    options: &Status,
    exchange: &Exchange,
) -> Response<Bytes> {
    let call = exchange.flow.call();
    let is_default = options.reason.is_none() && options.message.is_none();
    match code.as_u16() {
        404 if is_default && call.resource.is_none() => {
            return text_response(code, "404 page not found");
        }
        429 if is_default => {
            return text_response(code, "Too many requests, please try again later.");
        }
        503 if is_default && options.retry_after.is_none() => {
            return text_response(code, "service unavailable");
        }
        _ => {}
    }
    let (reason, message, mut details) = usual_error(code, options, exchange);
    if let Some(wait) = options.retry_after {
        details.get_or_insert_with(|| json!({}))["retryAfterSeconds"] = wait.0.as_secs().into();
    }
    // The timeout filter writes its Status without a kind, and without a content type for Go to keep.
    let is_bare = is_default && code == StatusCode::GATEWAY_TIMEOUT;
    let fields = [
        ("kind", (!is_bare).then(|| json!("Status"))),
        ("apiVersion", (!is_bare).then(|| json!("v1"))),
        ("metadata", Some(json!({}))),
        ("status", Some(json!("Failure"))),
        ("message", Some(json!(options.message.as_ref().unwrap_or(&message)))),
        (
            "reason",
            Some(options.reason.as_deref().unwrap_or(reason))
                .filter(|reason| !reason.is_empty())
                .map(Value::from),
        ),
        ("details", details),
        ("code", Some(json!(code.as_u16()))),
    ];
    response(
        code,
        if is_bare { PLAIN_TEXT } else { super::JSON },
        code == StatusCode::FORBIDDEN,
        object(fields),
    )
}

fn object<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    Value::Object(
        fields
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .collect::<Map<_, _>>(),
    )
}

/// The reason, message and details that the server most often sends with a code.
fn usual_error(
    code: StatusCode,
    options: &Status,
    exchange: &Exchange,
) -> (&'static str, String, Option<Value>) {
    let call = exchange.flow.call();
    let is_create = call.verb.as_deref() == Some("create");
    let name = call.name.as_deref();
    let subject = qualified(call, name);
    let about = Some(details(call, name));
    let empty = Some(json!({}));
    match (code.as_u16(), options.reason.as_deref()) {
        (400, _) => ("BadRequest", format!("the request is invalid: {INJECTED}"), None),
        (401, _) => ("Unauthorized", "Unauthorized".into(), None),
        (403, _) => {
            // Authorization comes before the body is read, so a create has no name yet.
            let name = name.filter(|_| !is_create || call.subresource.is_some());
            ("Forbidden", forbidden(call, name, &user(exchange)), Some(details(call, name)))
        }
        (404, _) if name.is_some() && !is_create => ("NotFound", format!("{subject} not found"), about),
        (404, _) => ("NotFound", "the server could not find the requested resource".into(), empty),
        (405, _) => ("MethodNotAllowed", "the server does not allow this method on the requested resource".into(), empty),
        (406, _) => ("NotAcceptable", "406: Not Acceptable".into(), empty),
        (409, reason) if reason.map_or(is_create, |reason| reason == "AlreadyExists") => ("AlreadyExists", format!("{subject} already exists"), about),
        (409, _) => {
            let advice = "the object has been modified; please apply your changes to the latest version and try again";
            ("Conflict", format!("Operation cannot be fulfilled on {subject}: {advice}"), about)
        }
        (410, _) => ("Expired", "The resourceVersion for the provided list is too old.".into(), None),
        (413, _) => ("RequestEntityTooLarge", "Request entity too large: limit is 3145728".into(), None),
        (415, _) => {
            let accepted = format!("{}, application/yaml, {}", super::JSON, super::PROTOBUF);
            ("UnsupportedMediaType", format!("the body of the request was in an unknown format - accepted media types include: {accepted}"), None)
        }
        (422, _) => ("Invalid", format!("{subject} is invalid: {INJECTED}"), about),
        (429, _) => ("TooManyRequests", "storage is (re)initializing".into(), None),
        // What etcd reports is passed on with no reason.
        (500, None) if options.message.is_some() => ("", String::new(), None),
        (500, _) => {
            let cause = options.message.as_deref().map_or(INJECTED, |message| message.trim_start_matches("Internal error occurred: "));
            ("InternalError", format!("Internal error occurred: {cause}"), Some(json!({"causes": [{"message": cause}]})))
        }
        (503, _) => ("ServiceUnavailable", "the request has been made before all known HTTP paths have been installed, please try again".into(), None),
        (504, _) => ("Timeout", "Timeout: request did not complete within the allotted timeout".into(), empty),
        _ => ("", code.canonical_reason().unwrap_or(INJECTED).into(), None),
    }
}

fn filled(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}

/// `deployments.apps "web"`.
fn qualified(call: &Call, name: Option<&str>) -> String {
    let group = filled(call.group.as_deref()).map(|group| format!(".{group}"));
    let name = name.map(|name| format!(" {name:?}"));
    format!(
        "{}{}{}",
        call.resource.as_deref().unwrap_or_default(),
        group.unwrap_or_default(),
        name.unwrap_or_default()
    )
}

/// Its `kind` holds the plural resource.
fn details(call: &Call, name: Option<&str>) -> Value {
    object(
        [("name", name), ("group", call.group.as_deref()), ("kind", call.resource.as_deref())]
            .map(|(key, text)| (key, filled(text).map(Value::from))),
    )
}

fn forbidden(call: &Call, name: Option<&str>, user: &str) -> String {
    let verb = call.verb.as_deref().unwrap_or_default();
    let Some(resource) = &call.resource else {
        return format!(
            "forbidden: User {user:?} cannot {verb} path {:?}",
            call.path.as_deref().unwrap_or_default()
        );
    };
    let resource = call
        .subresource
        .as_ref()
        .map_or_else(|| resource.clone(), |subresource| format!("{resource}/{subresource}"));
    let scope = call.namespace.as_ref().map_or_else(
        || "at the cluster scope".into(),
        |namespace| format!("in the namespace {namespace:?}"),
    );
    let subject = qualified(call, name);
    let group = call.group.as_deref().unwrap_or_default();
    format!(
        "{subject} is forbidden: User {user:?} cannot {verb} resource {resource:?} in API group {group:?} {scope}"
    )
}

/// The caller's name as far as the wire shows it. It goes into a message, and grants nothing.
fn user(exchange: &Exchange) -> String {
    let headers = &exchange.head.headers;
    let token_subject = || {
        let claims =
            BASE64_URL_SAFE_NO_PAD.decode(text(headers, AUTHORIZATION).split('.').nth(1)?).ok()?;
        Some(serde_json::from_slice::<Value>(&claims).ok()?["sub"].as_str()?.to_owned())
    };
    let impersonated = filled(Some(text(headers, "impersonate-user"))).map(str::to_owned);
    let fallback = if headers.contains_key(AUTHORIZATION) { "unknown" } else { "system:anonymous" };
    impersonated
        .or_else(|| exchange.session.identity.as_ref()?.common_name())
        .or_else(token_subject)
        .unwrap_or_else(|| fallback.into())
}
