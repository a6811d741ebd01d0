//! The few fields of etcd's messages that Brownout reads or writes. Values are never decoded.

use prost::Message;

use crate::http::head::bounded;

/// Twice what etcd lets a Txn hold by default.
pub(super) const MAX_KEYS: usize = 256;

type KeyReader = fn(&[u8]) -> Option<Vec<String>>;

/// How to find the keys in a method's request, if it has any.
pub(crate) fn key_reader(method: &str) -> Option<KeyReader> {
    match method {
        "Range" | "RangeStream" | "Put" | "DeleteRange" => {
            Some(|message| Some(vec![text(&Keyed::decode(message).ok()?.key)]))
        }
        "Watch" => Some(|message| Some(vec![watched_key(message)?])),
        "Txn" => Some(|message| {
            let mut keys = Vec::new();
            Txn::decode(message).ok()?.collect_keys(&mut keys);
            Some(keys)
        }),
        _ => None,
    }
}

/// The key of a request that creates a watch.
pub(crate) fn watched_key(message: &[u8]) -> Option<String> {
    Some(text(&WatchRequest::decode(message).ok()?.create?.key))
}

fn text(key: &[u8]) -> String {
    bounded(&String::from_utf8_lossy(key))
}

#[derive(Message)]
struct Keyed {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
}

#[derive(Message)]
struct Compare {
    #[prost(bytes, tag = "3")]
    key: Vec<u8>,
}

#[derive(Message)]
struct Txn {
    #[prost(message, repeated, tag = "1")]
    compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    success: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    failure: Vec<Operation>,
}

#[derive(Message)]
struct Operation {
    #[prost(message, tag = "1")]
    range: Option<Keyed>,
    #[prost(message, tag = "2")]
    put: Option<Keyed>,
    #[prost(message, tag = "3")]
    delete_range: Option<Keyed>,
    #[prost(message, tag = "4")]
    txn: Option<Txn>,
}

impl Txn {
    /// prost limits nesting to 100 levels, which bounds this recursion.
    fn collect_keys(&self, keys: &mut Vec<String>) {
        let operations = || self.success.iter().chain(&self.failure);
        let operands = operations()
            .flat_map(|operation| [&operation.range, &operation.put, &operation.delete_range])
            .flatten();
        for key in self
            .compare
            .iter()
            .map(|compare| &compare.key)
            .chain(operands.map(|operand| &operand.key))
        {
            if let Some(key) =
                (keys.len() < MAX_KEYS).then(|| text(key)).filter(|key| !keys.contains(key))
            {
                keys.push(key);
            }
        }
        operations()
            .filter_map(|operation| operation.txn.as_ref())
            .for_each(|nested| nested.collect_keys(keys));
    }
}

#[derive(Message)]
struct WatchRequest {
    #[prost(message, tag = "1")]
    create: Option<Keyed>,
}

#[derive(Message)]
pub(crate) struct WatchResponse {
    #[prost(message, tag = "1")]
    pub header: Option<ResponseHeader>,
    #[prost(int64, tag = "2")]
    pub watch_id: i64,
    #[prost(bool, tag = "3")]
    pub created: bool,
    #[prost(bool, tag = "4")]
    pub canceled: bool,
    #[prost(int64, tag = "5")]
    pub compact_revision: i64,
}

#[derive(Clone, Copy, Message)]
pub(crate) struct ResponseHeader {
    #[prost(uint64, tag = "1")]
    cluster_id: u64,
    #[prost(uint64, tag = "2")]
    member_id: u64,
    #[prost(int64, tag = "3")]
    pub revision: i64,
    #[prost(uint64, tag = "4")]
    raft_term: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_found_once_each_throughout_a_nested_txn() {
        let keyed = |key: &str| Some(Keyed { key: key.into() });
        let nested = Txn {
            failure: vec![Operation { delete_range: keyed("c"), ..Operation::default() }],
            ..Txn::default()
        };
        let txn = Txn {
            compare: vec![Compare { key: "a".into() }],
            success: vec![
                Operation { put: keyed("a"), ..Operation::default() },
                Operation { txn: Some(nested), ..Operation::default() },
            ],
            failure: vec![Operation { range: keyed("b"), ..Operation::default() }],
        };
        let read = key_reader("Txn").unwrap();
        assert_eq!(read(&txn.encode_to_vec()).unwrap(), ["a", "b", "c"]);
        assert_eq!(read(b"\xff\xff"), None);
    }
}
