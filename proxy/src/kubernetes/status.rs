//! Error responses as kube-apiserver writes them. Tests compare each with the real one.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use brownout_journal::{Call, Kind};
use brownout_profiles::faults::{Cause, Status};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde_json::{Value, json};

use super::protobuf::{self, ListMeta, StatusCause, StatusDetails};
use super::versions;
use crate::http::exchange::Exchange;
use crate::http::head::text;
use crate::memory::refused_versions::Wanted;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
const INJECTED: &str = "injected by Brownout";
const VERSION_TOO_LARGE: &str = "ResourceVersionTooLarge";
const CONTINUE_EXPIRED: &str = "The provided continue parameter is too old to display a consistent list result. \
    You can start a new list without the continue parameter, or use the continue token in this response to \
    retrieve the remainder of the results. Continuing with the provided token results in an inconsistent list - \
    objects that were created, modified, or deleted between the time the first chunk was returned and now may \
    show up in the list.";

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
    let audit_id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_ne_bytes()).into_uuid();
    if let Ok(audit_id) = audit_id.to_string().try_into() {
        headers.insert("audit-id", audit_id);
    }
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
}

/// Whether a real server could give this error for the request. One in the user's own words could
/// come from anywhere, such as a webhook.
pub(crate) fn could_answer(options: &Status, exchange: &Exchange) -> bool {
    let call = exchange.flow.call();
    match options.code {
        _ if !options.is_plain() => true,
        409 => call.could_conflict(),
        410 => matches!(versions::wanted(call, &exchange.head), Wanted::Exactly(_)),
        413 | 415 => !matches!(call.method.as_deref(), Some("GET" | "HEAD")),
        _ => true,
    }
}

pub(crate) fn is_too_large_version(options: &Status) -> bool {
    let mut causes = options.causes.iter().flat_map(|causes| causes.iter());
    causes.any(|cause| cause.reason.as_deref() == Some(VERSION_TOO_LARGE))
}

/// Clients decode an error by its content type, so JSON suits those that asked for protobuf too.
pub(crate) fn error_response(
    code: StatusCode,
    options: &Status,
    exchange: &Exchange,
) -> Response<Bytes> {
    let status = || error_status(options, exchange);
    match options.code {
        404 if options.is_plain() && exchange.flow.call().resource.is_none() => {
            text_response(code, "404 page not found")
        }
        429 if options.is_plain() => {
            text_response(code, "Too many requests, please try again later.")
        }
        503 if options.is_plain() && options.retry_after.is_none() => {
            text_response(code, "service unavailable")
        }
        // The timeout filter writes its Status without a kind, and without a content type for Go to keep.
        504 if options.is_plain() => response(code, PLAIN_TEXT, false, json!(status())),
        _ => response(code, super::JSON, code == StatusCode::FORBIDDEN, status().to_json()),
    }
}

/// The usual Status for the code and the request, with whatever `options` says in its place.
pub(crate) fn error_status(options: &Status, exchange: &Exchange) -> protobuf::Status {
    let (reason, message, mut details) = usual_error(options, exchange);
    if let Some(causes) = &options.causes {
        let to_wire = |cause: &Cause| {
            let Cause { reason, message, field } = cause.clone();
            let usual = (reason.as_deref() == Some(VERSION_TOO_LARGE))
                .then(|| "Too large resource version".into());
            StatusCause {
                reason: reason.unwrap_or_default(),
                message: message.or(usual).unwrap_or_default(),
                field: field.unwrap_or_default(),
            }
        };
        details.get_or_insert_default().causes = causes.iter().map(to_wire).collect();
    }
    if let Some(wait) = options.retry_after {
        details.get_or_insert_default().retry_after_seconds = Some(wait.0.as_secs());
    }
    let resumption =
        (options.code == 410).then(|| versions::inconsistent_continue_token(&exchange.head));
    protobuf::Status {
        metadata: Some(ListMeta {
            r#continue: resumption.flatten().unwrap_or_default(),
            ..ListMeta::default()
        }),
        status: "Failure".into(),
        message: options.message.clone().unwrap_or(message),
        reason: options.reason.as_deref().unwrap_or(reason).into(),
        details,
        code: options.code.into(),
    }
}

/// The reason, message and details that the server most often sends with a code.
fn usual_error(
    options: &Status,
    exchange: &Exchange,
) -> (&'static str, String, Option<StatusDetails>) {
    let call = exchange.flow.call();
    let is_create = call.verb.as_deref() == Some("create");
    let name = call.name.as_deref();
    let subject = qualified(call, name);
    let about = Some(details(call, name));
    let empty = Some(StatusDetails::default());
    let asked = versions::wanted(call, &exchange.head).version().unwrap_or(0);
    match (options.code, options.reason.as_deref()) {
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
        (410, _) if call.kind == Kind::Watch => ("Expired", format!("too old resource version: {asked} ({})", asked.saturating_add(1)), None),
        (410, _) if call.continues => ("Expired", CONTINUE_EXPIRED.into(), None),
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
            let causes = vec![StatusCause { message: cause.into(), ..StatusCause::default() }];
            ("InternalError", format!("Internal error occurred: {cause}"), Some(StatusDetails { causes, ..StatusDetails::default() }))
        }
        (503, _) => ("ServiceUnavailable", "the request has been made before all known HTTP paths have been installed, please try again".into(), None),
        (504, _) if is_too_large_version(options) => ("Timeout", format!("Timeout: Too large resource version: {asked}, current: {}", asked.saturating_sub(1)), empty),
        (504, _) => ("Timeout", "Timeout: request did not complete within the allotted timeout".into(), empty),
        (code, _) => ("", StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or(INJECTED).into(), None),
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
fn details(call: &Call, name: Option<&str>) -> StatusDetails {
    StatusDetails {
        name: name.unwrap_or_default().into(),
        group: call.group.clone().unwrap_or_default(),
        kind: call.resource.clone().unwrap_or_default(),
        ..StatusDetails::default()
    }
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
