//! Finds a request's verb and object, by the rules of the API server's `RequestInfoFactory`.

use brownout_engine::{Call, Kind, RequestHead};
use brownout_profiles::document::{Document, Format};
use prost::Message;
use serde::Deserialize;

use super::protobuf::{Envelope, Object};
use crate::http::body::Outgoing;
use crate::http::exchange::MAX_INSPECTED_BYTES;
use crate::http::head::{Head, bounded};

pub(crate) async fn describe(call: &mut Call, head: &Head, body: &mut Outgoing) {
    classify(call, head);
    if call.verb.as_deref() == Some("create") && call.name.is_none() {
        let (body, whole) = body.peek(|read| read.len() > MAX_INSPECTED_BYTES).await;
        call.name = whole
            .then(|| name_in(&body))
            .flatten()
            .filter(|name| !name.is_empty())
            .map(|name| bounded(&name));
    }
}

fn classify(call: &mut Call, head: &impl RequestHead) {
    let (path, method) =
        (call.path.clone().unwrap_or_default(), call.method.clone().unwrap_or_default());
    let steps: Vec<_> = path.trim_matches('/').split('/').collect();
    let (group, steps) = match steps.as_slice() {
        ["api", _, rest @ ..] if !rest.is_empty() => ("", rest),
        ["apis", group, _, rest @ ..] if !rest.is_empty() => (*group, rest),
        _ => return call.verb = Some(method.to_ascii_lowercase()),
    };
    let (mut verb, steps) = match (steps, method.as_str()) {
        ([verb @ ("watch" | "proxy"), rest @ ..], _) if !rest.is_empty() => (*verb, rest),
        (_, "POST") => ("create", steps),
        (_, "GET" | "HEAD") => ("get", steps),
        (_, "PUT") => ("update", steps),
        (_, "PATCH") => ("patch", steps),
        (_, "DELETE") => ("delete", steps),
        _ => ("", steps),
    };
    let (namespace, steps) = match steps {
        ["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize", ..] => {
            (Some(*namespace), steps)
        }
        ["namespaces", namespace, rest @ ..] => (Some(*namespace), rest),
        _ => (None, steps),
    };
    let step = |index: usize| steps.get(index).map(|step| (*step).to_owned());
    let is_on = |name: &str| {
        head.query(name)
            .first()
            .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    };
    (call.resource, call.name, call.subresource) =
        (step(0), step(1), step(2).filter(|_| verb != "proxy"));
    if call.name.is_none() && verb == "get" {
        verb = if is_on("watch") { "watch" } else { "list" };
        call.name =
            head.query("fieldSelector").first().and_then(|selector| selected_name(selector));
    } else if call.name.is_none() && verb == "delete" {
        verb = "deletecollection";
    }
    if verb == "watch" {
        (call.kind, call.initial_events) = (Kind::Watch, is_on("sendInitialEvents"));
    }
    (call.verb, call.group, call.namespace) =
        (Some(verb.to_owned()), Some(group.to_owned()), namespace.map(str::to_owned));
}

fn selected_name(selector: &str) -> Option<String> {
    let name = selector
        .split(',')
        .find_map(|term| term.strip_prefix("metadata.name="))?
        .trim_start_matches('=');
    (!matches!(name, "" | "." | "..") && !name.contains(['/', '%'])).then(|| name.to_owned())
}

fn name_in(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Manifest {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }
    if let Some(envelope) = Envelope::open(body) {
        return Some(Object::decode(envelope.raw.as_slice()).ok()?.metadata?.name);
    }
    let manifest: Manifest = match body.trim_ascii_start().starts_with(b"{") {
        true => serde_json::from_slice(body).ok()?,
        false => Document::read(
            "",
            body,
            Format { max_bytes: MAX_INSPECTED_BYTES, secret: true, strict: false },
        )
        .ok()?
        .deserialize()
        .ok()?,
    };
    Some(manifest.metadata.name)
}

#[cfg(test)]
mod tests {
    use brownout_profiles::Protocol;

    use super::*;

    fn classified(request: &str) -> Call {
        let (method, uri) = request.split_once(' ').unwrap();
        let head = Head { uri: uri.parse().unwrap(), headers: http::HeaderMap::new() };
        let mut call = Call::on_loopback(Kind::Request, "apiserver", Protocol::Kubernetes);
        (call.method, call.path) = (Some(method.into()), Some(head.uri.path().into()));
        classify(&mut call, &head);
        call
    }

    #[test]
    fn requests_are_classified_as_the_api_server_does() {
        for (request, expected) in [
            ("GET /api/v1/pods", "list||pods|||"),
            ("HEAD /api/v1/namespaces/a/pods/b/log/extra", "get||pods|log|a|b"),
            ("GET /api/v1/namespaces/a", "get||namespaces||a|a"),
            ("PUT /api/v1/namespaces/a/finalize", "update||namespaces|finalize|a|a"),
            ("GET /api/v1/namespaces", "list||namespaces|||"),
            ("GET /apis/apps/v1/namespaces/a/deployments?watch", "watch|apps|deployments||a|"),
            ("GET /apis/apps/v1/deployments?watch=FALSE&watch=1", "list|apps|deployments|||"),
            ("GET /api/v1/namespaces/a/pods/b?watch=true", "get||pods||a|b"),
            ("GET /api/v1/watch/namespaces/a/pods/b", "watch||pods||a|b"),
            ("GET /api/v1/proxy/nodes/n/stats", "proxy||nodes|||n"),
            (
                "GET /api/v1/pods?watch=1&fieldSelector=x%3Dy,metadata.name%3D%3Db",
                "watch||pods|||b",
            ),
            ("GET /api/v1/pods?fieldSelector=metadata.name!%3Db", "list||pods|||"),
            ("DELETE /api/v1/namespaces/a/pods/", "deletecollection||pods||a|"),
            ("POST /api/v1/namespaces/a/pods/b/eviction", "create||pods|eviction|a|b"),
            ("GET /apis/apps/v1", "get|||||"),
            ("POST /healthz", "post|||||"),
        ] {
            let call = classified(request);
            let parts =
                [call.verb, call.group, call.resource, call.subresource, call.namespace, call.name];
            assert_eq!(parts.map(Option::unwrap_or_default).join("|"), expected, "{request}");
        }
    }

    #[test]
    fn only_a_watch_with_initial_events_stands_for_a_list() {
        assert!(classified("GET /api/v1/pods?watch=true&sendInitialEvents=true").initial_events);
        assert!(!classified("GET /api/v1/pods?watch=true").initial_events);
    }

    #[test]
    fn the_name_of_a_create_is_read_in_every_encoding() {
        let protobuf = Envelope { type_meta: None, raw: b"\x0a\x03\x0a\x01a".to_vec() }.seal();
        for body in [&br#" {"metadata": {"name": "a"}}"#[..], b"metadata:\n  name: a\n", &protobuf]
        {
            assert_eq!(name_in(body).as_deref(), Some("a"));
        }
        assert_eq!(name_in(br#"{"metadata": {"generateName": "a-"}}"#), None);
        assert_eq!(name_in(b"k8s\0\xff"), None);
    }
}
