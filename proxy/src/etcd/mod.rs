//! What the HTTP data plane must know of etcd's gRPC API.

pub(crate) mod messages;

use brownout_engine::{Call, Kind};

use crate::framing::{Framer, Framing};
use crate::http::body::{MAX_INSPECTED_BYTES, Outgoing};
use crate::http::head::{Head, is_grpc};

/// Names the RPC, and reads its keys from the first message. The port also serves plain HTTP, such as `/health`.
pub(crate) async fn describe(call: &mut Call, head: &Head, body: &mut Outgoing) {
    let Some((_, method)) = call
        .path
        .as_deref()
        .and_then(|path| path.rsplit_once('/'))
        .filter(|_| is_grpc(&head.headers))
    else {
        return;
    };
    let method = method.to_owned();
    if method == "Watch" {
        call.kind = Kind::Watch;
    }
    if let Some(read_keys) = messages::key_reader(&method) {
        let has_message = |read: &[u8]| {
            let length = read
                .first_chunk::<5>()
                .map(|[_, length @ ..]| u32::from_be_bytes(*length) as usize);
            length.is_some_and(|length| read.len() - 5 >= length || length > MAX_INSPECTED_BYTES)
        };
        let mut framer = Framer::new(Framing::Grpc);
        framer.push(&body.peek(has_message).await.0);
        call.keys = framer
            .next()
            .as_ref()
            .and_then(|message| read_keys(message.payload()?))
            .unwrap_or_default();
    }
    call.method = Some(method);
}
