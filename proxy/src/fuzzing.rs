//! Ways in to the private parsers, for fuzzing. Each panics only on a bug.

use brownout_journal::{Call, Kind};
use brownout_profiles::Protocol;

use crate::framing::{Framer, Framing};
use crate::http::head::Head;
use crate::kubernetes::events::Encoding;
use crate::{etcd, kubernetes};

/// The input is a method, a target and a body, with a space between them.
pub fn request(input: &[u8]) {
    let mut parts = input.splitn(3, |byte| *byte == b' ');
    let method = parts.next().unwrap_or_default();
    let target = parts.next().unwrap_or_default();
    let body = parts.next().unwrap_or_default();
    let Ok(uri) = http::Uri::try_from(target) else { return };
    let mut call = Call::on_loopback(Kind::Request, "api", Protocol::Kubernetes);
    call.method = Some(String::from_utf8_lossy(method).into());
    call.path = Some(percent_encoding::percent_decode_str(uri.path()).decode_utf8_lossy().into());
    let head = Head { uri, headers: http::HeaderMap::new() };
    let mut body = bytes::Bytes::copy_from_slice(body).into();
    futures_util::FutureExt::now_or_never(kubernetes::describe(&mut call, &head, &mut body));
    assert!(call.verb.is_some() && !call.to_string().is_empty());
}

/// Whatever comes in, in pieces of any size, goes out unchanged.
pub fn framing(input: &[u8]) {
    let [kind, size, stream @ ..] = input else { return };
    let framings = [
        Framing::Lines,
        Framing::LengthPrefixed,
        Framing::Grpc,
        Framing::WebSocket,
        Framing::Opaque,
    ];
    let mut framer = Framer::new(framings[usize::from(*kind) % framings.len()]);
    let mut passed = Vec::new();
    for piece in stream.chunks(usize::from(*size) + 1) {
        framer.push(piece);
        while let Some(framed) = framer.next() {
            framed.payload().inspect(|event| {
                for encoding in [Encoding::Json, Encoding::Protobuf] {
                    encoding.summary(event);
                    encoding.error_in(event);
                }
            });
            passed.extend_from_slice(&framed.wire);
        }
    }
    passed.extend(framer.rest().into_iter().flat_map(|rest| rest.wire));
    assert_eq!(passed, stream);
}

pub fn etcd_keys(message: &[u8]) {
    ["Range", "Watch", "Txn"]
        .into_iter()
        .filter_map(etcd::messages::key_reader)
        .for_each(|read| _ = read(message));
}
