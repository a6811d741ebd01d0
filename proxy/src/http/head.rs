//! Request and response heads: describing them, and addressing them to the upstream.

use std::net::IpAddr;

use brownout_journal::{Call, Reply, RequestHead};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT};
use http::request::Parts;
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use percent_encoding::percent_decode_str;

use super::HttpRoute;

/// Longer paths and names are cut short in the journal and for matching.
const MAX_TEXT_CHARS: usize = 2048;

pub(crate) struct Head {
    pub uri: Uri,
    pub headers: HeaderMap,
}

impl RequestHead for Head {
    fn query(&self, name: &str) -> Vec<String> {
        let pairs = form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes());
        pairs.filter(|(key, _)| key == name).map(|(_, value)| bounded(&value)).collect()
    }

    fn header(&self, name: &str) -> Vec<String> {
        let values = self
            .headers
            .get_all(name)
            .into_iter()
            .map(|value| bounded(&String::from_utf8_lossy(value.as_bytes())));
        // HTTP/2 carries the host in the URI.
        values
            .chain(
                self.uri
                    .authority()
                    .filter(|_| name.eq_ignore_ascii_case("host"))
                    .map(Authority::to_string),
            )
            .collect()
    }
}

pub(crate) fn bounded(text: &str) -> String {
    if text.len() <= MAX_TEXT_CHARS {
        text.into()
    } else {
        text.chars().take(MAX_TEXT_CHARS).collect()
    }
}

pub(crate) fn text(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    text(headers, CONTENT_TYPE).starts_with("application/grpc")
}

pub(crate) fn describe(call: &mut Call, request: &Parts, route: &HttpRoute) {
    let path = request.uri.path();
    let path =
        path.strip_prefix(&route.path_prefix).filter(|rest| rest.starts_with('/')).unwrap_or(path);
    call.method = Some(bounded(request.method.as_str()));
    call.path = Some(bounded(&percent_decode_str(path).decode_utf8_lossy()));
    call.user_agent = request
        .headers
        .get(USER_AGENT)
        .map(|agent| bounded(&String::from_utf8_lossy(agent.as_bytes())));
}

/// Whether it has one of AWS's signatures, which cover its host.
pub(crate) fn is_signed(uri: &Uri, headers: &HeaderMap) -> bool {
    text(headers, AUTHORIZATION).starts_with("AWS4-")
        || uri.query().is_some_and(|query| query.contains("X-Amz-Signature="))
}

/// A host that names Brownout becomes the upstream's. Any other was chosen on purpose, and stays.
pub(super) fn readdress(request: &mut Parts, route: &HttpRoute) {
    let is_signed = is_signed(&request.uri, &request.headers);
    let names_brownout = |authority: &Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        !is_signed
            && authority.port_u16() == Some(route.listen.port())
            && (host == "localhost" || host.parse::<IpAddr>().is_ok())
    };
    if text(&request.headers, HOST).parse().is_ok_and(|host| names_brownout(&host))
        && let Ok(host) = HeaderValue::from_str(route.authority.as_str())
    {
        request.headers.insert(HOST, host);
    }
    let mut uri = request.uri.clone().into_parts();
    if let Some(authority) = uri.authority.as_mut().filter(|_| uri.scheme.is_some()) {
        if names_brownout(authority) {
            *authority = route.authority.clone();
        }
        uri.scheme = Some(if route.origination.is_some() { Scheme::HTTPS } else { Scheme::HTTP });
        request.uri = Uri::from_parts(uri).unwrap_or_else(|_| request.uri.clone());
    }
}

/// The outcome as far as a response's head tells it.
pub(crate) fn outcome(status: StatusCode, headers: &HeaderMap) -> Reply {
    if is_grpc(headers) && status == StatusCode::OK {
        return grpc_outcome(headers).unwrap_or(Reply::OK);
    }
    Reply {
        retry_after_seconds: text(headers, RETRY_AFTER).parse().ok(),
        ..Reply::answer(status.as_u16() < 400, status.as_u16())
    }
}

pub(crate) fn grpc_outcome(headers: &HeaderMap) -> Option<Reply> {
    text(headers, "grpc-status").parse::<u8>().ok().map(|code| Reply::answer(code == 0, code))
}
