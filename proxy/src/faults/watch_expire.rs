//! `watchExpire`: the ERROR event that tells a watcher its resource version is too old.

use prost::Message;
use serde_json::json;

use crate::kubernetes::protobuf::{Envelope, RawExtension, Status, TypeMeta, WatchEvent};

pub(crate) fn event(asked_version: u64, in_protobuf: bool) -> Vec<u8> {
    let message =
        format!("too old resource version: {asked_version} ({})", asked_version.saturating_add(1));
    if !in_protobuf {
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": message, "reason": "Expired", "code": 410,
        });
        return format!("{}\n", json!({"type": "ERROR", "object": status})).into_bytes();
    }
    let status = Status {
        status: "Failure".into(),
        message,
        reason: "Expired".into(),
        code: 410,
        ..Status::default()
    };
    let type_meta = Some(TypeMeta { api_version: "v1".into(), kind: "Status".into() });
    let object = RawExtension { raw: Envelope { type_meta, raw: status.encode_to_vec() }.seal() };
    WatchEvent { r#type: "ERROR".into(), object: Some(object) }.encode_to_vec()
}
