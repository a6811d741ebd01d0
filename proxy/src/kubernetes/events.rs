//! Watch events, in JSON and in protobuf.

use prost::Message;
use serde::Deserialize;

use super::protobuf::{Envelope, Status, WatchEvent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Json,
    Protobuf,
}

/// What faults need to know of an event.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Summary {
    #[serde(rename = "type")]
    pub event_type: String,
}

impl Encoding {
    pub fn summary(self, event: &[u8]) -> Option<Summary> {
        match self {
            Self::Json => serde_json::from_slice(event).ok(),
            Self::Protobuf => Some(Summary { event_type: WatchEvent::decode(event).ok()?.r#type }),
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
