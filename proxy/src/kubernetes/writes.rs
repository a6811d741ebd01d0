//! Reads from a write's body what tells it from others, and whether it could conflict.

use brownout_journal::{Call, LeaseClaim};
use brownout_profiles::document::{Document, Format};
use prost::Message;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::protobuf::{DeleteOptions, Envelope, Lease, Object};
use crate::http::body::MAX_INSPECTED_BYTES;
use crate::http::head::bounded;

/// One operation of a JSON Patch.
#[derive(Deserialize)]
struct Operation {
    op: String,
    path: String,
    #[serde(default)]
    value: Value,
}

pub(super) fn describe(call: &mut Call, body: &[u8]) {
    match call.verb.as_deref() {
        Some("delete" | "deletecollection") => describe_deletion(call, body),
        Some("patch") if body.trim_ascii_start().starts_with(b"[") => {
            describe_json_patch(call, body)
        }
        _ => describe_object(call, body),
    }
}

fn describe_object(call: &mut Call, body: &[u8]) {
    let Some(object) = decode::<Object>(body) else { return };
    let metadata = object.metadata.unwrap_or_default();
    if call.verb.as_deref() == Some("create") {
        call.name = filled(metadata.name);
        call.generate_name = filled(metadata.generate_name).filter(|_| call.name.is_none());
    } else {
        call.conditional = filled(metadata.resource_version).or(filled(metadata.uid)).is_some();
    }
    if is_lease(call) {
        let spec = decode::<Lease>(body).and_then(|lease| lease.spec).unwrap_or_default();
        // A whole Lease that names no holder has none.
        let is_whole = call.verb.as_deref() != Some("patch");
        let holder = spec.holder_identity.as_deref().or(is_whole.then_some("")).map(bounded);
        call.lease = Some(LeaseClaim { holder, seconds: spec.lease_duration_seconds });
    }
}

fn describe_deletion(call: &mut Call, body: &[u8]) {
    let options = decode::<DeleteOptions>(body).unwrap_or_default();
    let preconditions = options.preconditions.unwrap_or_default();
    call.conditional = preconditions.uid.or(preconditions.resource_version).is_some();
    call.dry_run |= !options.dry_run.is_empty();
}

fn describe_json_patch(call: &mut Call, body: &[u8]) {
    let operations: Vec<Operation> = serde_json::from_slice(body).unwrap_or_default();
    // A `test` that fails is a 422, not a conflict.
    let written = |path: &str| {
        let mut writes = operations.iter().filter(|operation| operation.op != "test");
        writes.find_map(|operation| operation.value.pointer(path.strip_prefix(&operation.path)?))
    };
    call.conditional = written("/metadata/resourceVersion").is_some_and(Value::is_string);
    if is_lease(call) {
        let holder = written("/spec/holderIdentity").map(|holder| holder.as_str().unwrap_or(""));
        let seconds = written("/spec/leaseDurationSeconds").and_then(Value::as_u64);
        call.lease = Some(LeaseClaim {
            holder: holder.map(bounded),
            seconds: seconds.and_then(|seconds| seconds.try_into().ok()),
        });
    }
}

fn is_lease(call: &Call) -> bool {
    call.resource.as_deref() == Some("leases")
        && call.group.as_deref() == Some("coordination.k8s.io")
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty()).map(|text| bounded(&text))
}

/// From protobuf, JSON or YAML.
fn decode<T: Message + Default + DeserializeOwned>(body: &[u8]) -> Option<T> {
    Envelope::content_or_json(body).or_else(|| {
        let format = Format { max_bytes: MAX_INSPECTED_BYTES, secret: true, strict: false };
        Document::read("", body, format).ok()?.deserialize().ok()
    })
}

#[cfg(test)]
mod tests {
    use brownout_journal::Kind;
    use brownout_profiles::Protocol;

    use super::*;

    fn described(verb: &str, body: impl AsRef<[u8]>) -> Call {
        let mut call = Call::on_loopback(Kind::Request, "apiserver", Protocol::Kubernetes);
        call.verb = Some(verb.into());
        call.group = Some("coordination.k8s.io".into());
        call.resource = Some("leases".into());
        describe(&mut call, body.as_ref());
        call
    }

    #[test]
    fn the_name_of_a_create_is_read_in_every_encoding() {
        let protobuf = Envelope { type_meta: None, raw: b"\x0a\x03\x0a\x01a".to_vec() }.seal();
        for body in [&br#" {"metadata": {"name": "a"}}"#[..], b"metadata:\n  name: a\n", &protobuf]
        {
            assert_eq!(described("create", body).name.as_deref(), Some("a"));
        }
        let generated =
            described("create", r#"{"metadata": {"generateName": "a-", "name": null}}"#);
        assert_eq!((generated.name, generated.generate_name), (None, Some("a-".into())));
        assert_eq!(described("create", b"k8s\0\xff").name, None);
    }

    #[test]
    fn only_a_write_with_a_precondition_is_conditional() {
        for (verb, body, conditional) in [
            ("update", r#"{"metadata": {"resourceVersion": "7"}}"#, true),
            ("update", r#"{"metadata": {"resourceVersion": ""}}"#, false),
            ("patch", r#"{"metadata": {"labels": {"resourceVersion": "7"}}}"#, false),
            ("patch", "metadata: {resourceVersion: '7'}", true),
            (
                "patch",
                r#"[{"op": "replace", "path": "/metadata/resourceVersion", "value": "7"}]"#,
                true,
            ),
            (
                "patch",
                r#"[{"op": "test", "path": "/metadata/resourceVersion", "value": "7"}]"#,
                false,
            ),
            ("delete", r#"{"preconditions": {"uid": "u"}}"#, true),
            ("delete", "", false),
        ] {
            assert_eq!(described(verb, body).conditional, conditional, "{verb} {body}");
        }
    }

    #[test]
    fn a_lease_says_who_holds_it_and_for_how_long() {
        let claim = |verb, body: &[u8]| {
            let LeaseClaim { holder, seconds } = described(verb, body).lease.unwrap();
            (holder, seconds)
        };
        let protobuf =
            Envelope { type_meta: None, raw: b"\x12\x05\x0a\x01a\x10\x0f".to_vec() }.seal();
        assert_eq!(claim("update", &protobuf), (Some("a".into()), Some(15)));
        assert_eq!(claim("update", br#"{"spec": {}}"#), (Some(String::new()), None));
        assert_eq!(claim("patch", br#"{"spec": {"renewTime": "now"}}"#), (None, None));
        let replaced = br#"[{"op": "replace", "path": "/spec", "value": {"holderIdentity": "b"}}]"#;
        assert_eq!(claim("patch", replaced), (Some("b".into()), None));
    }
}
