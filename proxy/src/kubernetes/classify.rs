//! Finds a request's verb and object, by the rules of the API server's `RequestInfoFactory`.

use brownout_journal::{Call, Kind, Representation};
use http::header::ACCEPT;

use super::writes;
use crate::http::body::{MAX_INSPECTED_BYTES, Outgoing};
use crate::http::head::{Head, bounded, text};

/// As in `apis/GROUP/VERSION/namespaces/NAMESPACE/RESOURCE/NAME/SUBRESOURCE`.
const USUAL_STEPS: usize = 8;

pub(crate) async fn describe(call: &mut Call, head: &Head, body: &mut Outgoing) {
    classify(call, head);
    let tells_more = match call.verb.as_deref() {
        _ if call.resource.is_none() || call.subresource.as_deref() == Some("proxy") => false,
        Some("create") => call.name.is_none(),
        verb => matches!(verb, Some("update" | "patch" | "delete" | "deletecollection")),
    };
    if tells_more {
        // So it is with nearly every update, should the body be unreadable.
        call.conditional = call.verb.as_deref() == Some("update");
        if let (body, true) = body.peek(|read| read.len() > MAX_INSPECTED_BYTES).await {
            writes::describe(call, &body);
        }
    }
}

/// How the API server reads a boolean parameter that is present.
pub(crate) fn is_on(value: &str) -> bool {
    value != "0" && !value.eq_ignore_ascii_case("false")
}

fn classify(call: &mut Call, head: &Head) {
    let path = call.path.as_deref().unwrap_or_default();
    let method = call.method.as_deref().unwrap_or_default();
    let mut steps = Vec::with_capacity(USUAL_STEPS);
    steps.extend(path.trim_matches('/').split('/'));
    let (group, steps) = match steps.as_slice() {
        ["api", _, rest @ ..] if !rest.is_empty() => ("", rest),
        ["apis", group, _, rest @ ..] if !rest.is_empty() => (*group, rest),
        _ => return call.verb = Some(method.to_ascii_lowercase()),
    };
    let (mut verb, steps) = match (steps, method) {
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
    let query: Vec<_> =
        form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
    let first = |name: &str| query.iter().find(|(key, _)| key == name).map(|(_, value)| &**value);
    let filled = |name: &str| first(name).filter(|value| !value.is_empty()).map(bounded);
    call.resource = step(0);
    call.name = step(1);
    call.subresource = step(2).filter(|_| verb != "proxy");
    if call.name.is_none() && verb == "get" {
        verb = if first("watch").is_some_and(is_on) { "watch" } else { "list" };
        call.name = filled("fieldSelector").and_then(|selector| selected_name(&selector));
    } else if call.name.is_none() && verb == "delete" {
        verb = "deletecollection";
    }
    call.verb = Some(verb.to_owned());
    call.group = Some(group.to_owned());
    call.namespace = namespace.map(str::to_owned);
    // The query of a proxied request is meant for a pod or a node.
    if verb == "proxy" || call.subresource.as_deref() == Some("proxy") {
        return;
    }
    call.label_selector = filled("labelSelector");
    call.field_selector = filled("fieldSelector");
    call.resource_version = filled("resourceVersion");
    call.timeout_seconds = first("timeoutSeconds").and_then(|seconds| seconds.parse().ok());
    call.continues = filled("continue").is_some();
    call.dry_run = filled("dryRun").is_some();
    call.representation = representation(text(&head.headers, ACCEPT));
    call.whole_state = verb == "list" && !call.continues;
    if verb == "watch" {
        let asks_for_state = first("sendInitialEvents").map(is_on);
        call.kind = Kind::Watch;
        call.initial_events = asks_for_state == Some(true);
        call.whole_state =
            asks_for_state.unwrap_or(matches!(call.resource_version.as_deref(), None | Some("0")));
    }
}

/// What the client's first choice asks for in place of whole objects.
fn representation(accept: &str) -> Option<Representation> {
    let mut parameters = accept.split(',').next()?.split(';');
    match parameters.find_map(|parameter| parameter.trim().strip_prefix("as="))? {
        "PartialObjectMetadata" | "PartialObjectMetadataList" => Some(Representation::Metadata),
        "Table" => Some(Representation::Table),
        _ => None,
    }
}

fn selected_name(selector: &str) -> Option<String> {
    let name = selector
        .split(',')
        .find_map(|term| term.strip_prefix("metadata.name="))?
        .trim_start_matches('=');
    (!matches!(name, "" | "." | "..") && !name.contains(['/', '%'])).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use brownout_profiles::Protocol;

    use super::*;

    fn classified(request: &str) -> Call {
        let (method, uri) = request.split_once(' ').unwrap();
        let head = Head { uri: uri.parse().unwrap(), headers: http::HeaderMap::new() };
        let mut call = Call::on_loopback(Kind::Request, "apiserver", Protocol::Kubernetes);
        call.method = Some(method.into());
        call.path = Some(head.uri.path().into());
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
    fn the_whole_state_comes_with_a_first_page_and_with_a_watch_from_no_version() {
        for (query, whole) in [
            ("limit=5", true),
            ("limit=5&continue=x", false),
            ("watch=1", true),
            ("watch=1&resourceVersion=0", true),
            ("watch=1&resourceVersion=7", false),
            ("watch=1&resourceVersion=7&sendInitialEvents=true", true),
            ("watch=1&sendInitialEvents=false", false),
        ] {
            assert_eq!(
                classified(&format!("GET /api/v1/pods?{query}")).whole_state,
                whole,
                "{query}"
            );
        }
    }

    #[test]
    fn the_first_choice_decides_the_representation() {
        let metadata = "application/json; as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        assert_eq!(representation(metadata), Some(Representation::Metadata));
        assert_eq!(representation(&format!("application/json,{metadata}")), None);
    }
}
