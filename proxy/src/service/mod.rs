//! What the HTTP data plane can tell of any API: what a call is named, and what its reply means.

pub(crate) mod dialect;
pub(crate) mod ids;

use brownout_journal::{Call, Reply, RequestHead};
use http::Response;
use http::header::{CONTENT_TYPE, HeaderName};

use crate::http::body::Outgoing;
use crate::http::exchange::Exchange;
use crate::http::head::{Head, bounded, is_grpc, is_signed, text};

/// Of a request or a reply that is looked into. A longer one passes unseen.
pub(crate) const MAX_SEEN_BYTES: usize = 1 << 20;
const MAX_OPERATION_BYTES: usize = 128;
const AWS_TARGET: HeaderName = HeaderName::from_static("x-amz-target");
/// Parts of the codes with which AWS says "no such thing" or "someone was first".
const AWS_ANSWERS: [&str; 5] =
    ["NotFound", "NoSuch", "NonExistent", "DoesNotExist", "AlreadyExists"];

/// Names an RPC by its path, and an AWS-style call by its header, its query or its form.
pub(crate) async fn describe(call: &mut Call, head: &Head, body: &mut Outgoing) {
    if is_grpc(&head.headers) {
        let path = call.path.as_deref().unwrap_or_default().trim_start_matches('/');
        (call.service, call.operation) = path
            .split_once('/')
            .map(|(service, method)| (bounded(service), bounded(method)))
            .unzip();
        return;
    }
    let is_form =
        text(&head.headers, CONTENT_TYPE).starts_with("application/x-www-form-urlencoded");
    let named = match text(&head.headers, AWS_TARGET).rsplit_once('.') {
        Some((_, operation)) => Some(operation.to_owned()),
        None if is_form && is_short(body) => action_in(&Box::pin(body.peek(|_| false)).await.0),
        None => {
            head.uri.query().and_then(|it| action_in(it.as_bytes()).or(head.query("x-id").pop()))
        }
    };
    // Whatever else a caller puts there stays out of the journal.
    call.operation = named.filter(|name| {
        (1..=MAX_OPERATION_BYTES).contains(&name.len())
            && name.bytes().all(|it| it.is_ascii_alphanumeric())
    });
}

pub(crate) fn is_short(body: &Outgoing) -> bool {
    body.length.is_some_and(|length| length <= MAX_SEEN_BYTES as u64)
}

/// AWS's query protocol has a `Version` beside it.
fn action_in(form: &[u8]) -> Option<String> {
    let field = |wanted| form_urlencoded::parse(form).find(|(name, _)| name == wanted);
    field("Version").and(field("Action")).map(|(_, action)| action.into_owned())
}

/// AWS sends a 400 where other APIs send a 404 or a 409.
pub(crate) async fn explain(
    exchange: &Exchange,
    response: &mut Response<Outgoing>,
    reply: &mut Reply,
) {
    if is_signed(&exchange.head.uri, &exchange.head.headers) {
        let (body, _) = response.body_mut().peek(|read| read.len() > MAX_SEEN_BYTES).await;
        let said = [text(response.headers(), "x-amzn-errortype"), &String::from_utf8_lossy(&body)]
            .concat();
        reply.declined = AWS_ANSWERS.iter().any(|part| said.contains(part));
    }
}
