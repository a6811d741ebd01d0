//! What the HTTP data plane must know of etcd's API, over gRPC and JSON.

pub(crate) mod gateway;
pub(crate) mod messages;

use brownout_journal::{Call, Kind};

use crate::framing::{Framer, Framing};
use crate::http::body::{MAX_INSPECTED_BYTES, Outgoing, has_grpc_message};
use crate::http::head::{Head, is_grpc};

/// Names the RPC, and reads its keys from the first message. The port also serves plain HTTP, such as `/health`.
pub(crate) async fn describe(call: &mut Call, head: &Head, body: &mut Outgoing) {
    if is_grpc(&head.headers) {
        describe_grpc(call, body).await;
    } else if call.method.as_deref() == Some("POST") {
        describe_gateway(call, body).await;
    }
    if call.method.as_deref() == Some("Watch") {
        call.kind = Kind::Watch;
    }
}

/// Whether the RPC's response goes on for as long as its client listens.
pub(crate) fn is_stream(call: &Call) -> bool {
    matches!(call.method.as_deref(), Some("Watch" | "LeaseKeepAlive" | "Observe"))
}

async fn describe_gateway(call: &mut Call, body: &mut Outgoing) {
    let Some(method) = call.path.as_deref().and_then(gateway::method) else { return };
    call.method = Some(method.into());
    call.gateway = true;
    if messages::key_reader(method).is_some() {
        // Only a watch leaves its request open.
        let is_enough = |read: &[u8]| {
            read.len() > MAX_INSPECTED_BYTES
                || (method == "Watch"
                    && read.trim_ascii_end().ends_with(b"}")
                    && gateway::first_message(read).is_some())
        };
        if let Some(message) = gateway::first_message(&body.peek(is_enough).await.0) {
            gateway::collect_keys(&message, &mut call.keys);
        }
    }
}

async fn describe_grpc(call: &mut Call, body: &mut Outgoing) {
    let Some((_, method)) = call.path.as_deref().and_then(|path| path.rsplit_once('/')) else {
        return;
    };
    let method = method.to_owned();
    if let Some(read_keys) = messages::key_reader(&method) {
        let mut framer = Framer::new(Framing::Grpc);
        framer.push(&body.peek(has_grpc_message).await.0);
        call.keys = framer
            .next()
            .as_ref()
            .and_then(|message| read_keys(message.payload()?))
            .unwrap_or_default();
    }
    call.method = Some(method);
}
