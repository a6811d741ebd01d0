//! Watch events, in JSON and in protobuf.

use prost::Message;
use serde::Deserialize;
use serde_json::{Value, json};

use super::protobuf::{Envelope, Object, ObjectMeta, RawExtension, Status, TypeMeta, WatchEvent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Json,
    Protobuf,
}

/// What faults need to know of an event.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct Summary {
    #[serde(rename = "type")]
    pub event_type: String,
    #[serde(default)]
    object: Object,
}

impl Summary {
    pub fn name(&self) -> &str {
        self.object.metadata.as_ref().and_then(|metadata| metadata.name.as_deref()).unwrap_or("")
    }

    pub fn version(&self) -> Option<u64> {
        self.object.metadata.as_ref()?.resource_version.as_ref()?.parse().ok()
    }
}

impl Encoding {
    pub fn summary(self, event: &[u8]) -> Option<Summary> {
        match self {
            Self::Json => serde_json::from_slice(event).ok(),
            Self::Protobuf => {
                let WatchEvent { r#type, object } = WatchEvent::decode(event).ok()?;
                let object = object.and_then(|object| Envelope::content(&object.raw));
                Some(Summary { event_type: r#type, object: object.unwrap_or_default() })
            }
        }
    }

    pub fn error(self, status: &Status) -> Vec<u8> {
        let kind = TypeMeta { api_version: "v1".into(), kind: "Status".into() };
        self.event("ERROR", kind, status, status.to_json())
    }

    pub fn bookmark(self, kind: TypeMeta, version: u64) -> Vec<u8> {
        let version = version.to_string();
        let json = json!({"kind": kind.kind, "apiVersion": kind.api_version, "metadata": {"resourceVersion": version}});
        let metadata = ObjectMeta { resource_version: Some(version), ..ObjectMeta::default() };
        self.event("BOOKMARK", kind, &Object { metadata: Some(metadata) }, json)
    }

    fn event(
        self,
        event_type: &str,
        kind: TypeMeta,
        object: &impl Message,
        json: Value,
    ) -> Vec<u8> {
        match self {
            Self::Json => format!("{}\n", json!({"type": event_type, "object": json})).into_bytes(),
            Self::Protobuf => {
                let raw = Envelope { type_meta: Some(kind), raw: object.encode_to_vec() }.seal();
                WatchEvent { r#type: event_type.into(), object: Some(RawExtension { raw }) }
                    .encode_to_vec()
            }
        }
    }

    /// The Status of an ERROR event. The type comes first, so other events are not parsed.
    pub fn error_in(self, event: &[u8]) -> Option<Status> {
        #[derive(Deserialize)]
        struct ErrorEvent {
            object: Status,
        }
        match self {
            Self::Json if event.starts_with(br#"{"type":"ERROR""#) => {
                Some(serde_json::from_slice::<ErrorEvent>(event).ok()?.object)
            }
            Self::Protobuf if event.starts_with(b"\x0a\x05ERROR") => {
                Envelope::content(&WatchEvent::decode(event).ok()?.object?.raw)
            }
            _ => None,
        }
    }
}
