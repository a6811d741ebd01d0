//! The few fields of Kubernetes's protobuf encoding that Brownout reads or writes.

use prost::Message;

const MAGIC: &[u8] = b"k8s\0";

/// `runtime.Unknown`, which wraps every object.
#[derive(Message)]
pub(crate) struct Envelope {
    #[prost(message, tag = "1")]
    pub type_meta: Option<TypeMeta>,
    #[prost(bytes, tag = "2")]
    pub raw: Vec<u8>,
}

impl Envelope {
    pub fn open(bytes: &[u8]) -> Option<Self> {
        Self::decode(bytes.strip_prefix(MAGIC)?).ok()
    }

    pub fn seal(&self) -> Vec<u8> {
        [MAGIC, &self.encode_to_vec()].concat()
    }
}

#[derive(Message)]
pub(crate) struct TypeMeta {
    #[prost(string, tag = "1")]
    pub api_version: String,
    #[prost(string, tag = "2")]
    pub kind: String,
}

#[derive(Message)]
pub(crate) struct Object {
    #[prost(message, tag = "1")]
    pub metadata: Option<Named>,
}

/// An `ObjectMeta` by its name, or a `WatchEvent` by its type.
#[derive(Message)]
pub(crate) struct Named {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Message)]
pub(crate) struct WatchEvent {
    #[prost(string, tag = "1")]
    pub r#type: String,
    #[prost(message, tag = "2")]
    pub object: Option<RawExtension>,
}

#[derive(Message)]
pub(crate) struct RawExtension {
    #[prost(bytes, tag = "1")]
    pub raw: Vec<u8>,
}

#[derive(Message)]
pub(crate) struct Status {
    #[prost(string, tag = "2")]
    pub status: String,
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(string, tag = "4")]
    pub reason: String,
    #[prost(int32, tag = "6")]
    pub code: i32,
}
