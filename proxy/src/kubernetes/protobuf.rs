//! The few fields of Kubernetes's protobuf encoding that Brownout reads or writes. Those that
//! are the same in JSON are declared once for both.

use prost::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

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

    /// The object inside.
    pub fn content<T: Message + Default>(bytes: &[u8]) -> Option<T> {
        T::decode(Self::open(bytes)?.raw.as_slice()).ok()
    }

    /// An object in protobuf, or else in JSON.
    pub fn content_or_json<T: Message + Default + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
        Self::content(bytes).or_else(|| serde_json::from_slice(bytes).ok())
    }

    pub fn seal(&self) -> Vec<u8> {
        [MAGIC, &self.encode_to_vec()].concat()
    }
}

#[derive(Clone, Message)]
pub(crate) struct TypeMeta {
    #[prost(string, tag = "1")]
    pub api_version: String,
    #[prost(string, tag = "2")]
    pub kind: String,
}

#[derive(Clone, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Object {
    #[prost(message, tag = "1")]
    pub metadata: Option<ObjectMeta>,
}

#[derive(Clone, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ObjectMeta {
    #[prost(string, optional, tag = "1")]
    pub name: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub generate_name: Option<String>,
    #[prost(string, optional, tag = "5")]
    pub uid: Option<String>,
    #[prost(string, optional, tag = "6")]
    pub resource_version: Option<String>,
}

#[derive(Clone, Message, Deserialize)]
#[serde(default)]
pub(crate) struct List {
    #[prost(message, tag = "1")]
    pub metadata: Option<ListMeta>,
}

#[derive(Clone, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Lease {
    #[prost(message, tag = "2")]
    pub spec: Option<LeaseSpec>,
}

#[derive(Clone, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LeaseSpec {
    #[prost(string, optional, tag = "1")]
    pub holder_identity: Option<String>,
    #[prost(uint32, optional, tag = "2")]
    pub lease_duration_seconds: Option<u32>,
}

#[derive(Clone, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeleteOptions {
    #[prost(message, tag = "2")]
    pub preconditions: Option<Preconditions>,
    #[prost(string, repeated, tag = "5")]
    pub dry_run: Vec<String>,
}

#[derive(Clone, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Preconditions {
    #[prost(string, optional, tag = "1")]
    pub uid: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub resource_version: Option<String>,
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

/// Its fields are in the order in which the server writes them.
#[derive(Clone, Message, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    #[prost(message, tag = "1")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<ListMeta>,
    #[prost(string, tag = "2")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub status: String,
    #[prost(string, tag = "3")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[prost(string, tag = "4")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[prost(message, tag = "5")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<StatusDetails>,
    #[prost(int32, tag = "6")]
    pub code: i32,
}

#[derive(Clone, Message, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListMeta {
    #[prost(string, tag = "2")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    #[prost(string, tag = "3")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub r#continue: String,
}

#[derive(Clone, Message, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StatusDetails {
    #[prost(string, tag = "1")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[prost(string, tag = "2")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[prost(string, tag = "3")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[prost(message, repeated, tag = "4")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<StatusCause>,
    #[prost(uint64, optional, tag = "5")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
}

#[derive(Clone, Message, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StatusCause {
    #[prost(string, tag = "1")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[prost(string, tag = "2")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[prost(string, tag = "3")]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
}

impl Status {
    /// With the kind that protobuf has in its envelope.
    pub fn to_json(&self) -> serde_json::Value {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Typed<'a> {
            kind: &'a str,
            api_version: &'a str,
            #[serde(flatten)]
            status: &'a Status,
        }
        serde_json::json!(Typed { kind: "Status", api_version: "v1", status: self })
    }
}
