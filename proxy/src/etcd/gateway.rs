//! etcd's JSON gateway, which takes the same RPCs as POSTs.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::StatusCode;
use serde_json::{Value, json};

use super::messages::MAX_KEYS;
use crate::http::head::bounded;

#[rustfmt::skip]
const METHODS: &[(&str, &str)] = &[
    ("kv/range", "Range"), ("kv/put", "Put"), ("kv/deleterange", "DeleteRange"), ("kv/txn", "Txn"),
    ("kv/compaction", "Compact"), ("watch", "Watch"),
    ("lease/grant", "LeaseGrant"), ("lease/keepalive", "LeaseKeepAlive"),
    ("lease/revoke", "LeaseRevoke"), ("kv/lease/revoke", "LeaseRevoke"),
    ("lease/timetolive", "LeaseTimeToLive"), ("kv/lease/timetolive", "LeaseTimeToLive"),
    ("lease/leases", "LeaseLeases"), ("kv/lease/leases", "LeaseLeases"),
    ("cluster/member/add", "MemberAdd"), ("cluster/member/remove", "MemberRemove"),
    ("cluster/member/update", "MemberUpdate"), ("cluster/member/list", "MemberList"),
    ("cluster/member/promote", "MemberPromote"),
    ("maintenance/alarm", "Alarm"), ("maintenance/status", "Status"),
    ("maintenance/defragment", "Defragment"), ("maintenance/hash", "Hash"),
    ("maintenance/hashkv", "HashKV"), ("maintenance/snapshot", "Snapshot"),
    ("maintenance/transfer-leadership", "MoveLeader"), ("maintenance/downgrade", "Downgrade"),
    ("auth/enable", "AuthEnable"), ("auth/disable", "AuthDisable"), ("auth/status", "AuthStatus"),
    ("auth/authenticate", "Authenticate"),
    ("auth/user/add", "UserAdd"), ("auth/user/get", "UserGet"), ("auth/user/list", "UserList"),
    ("auth/user/delete", "UserDelete"), ("auth/user/changepw", "UserChangePassword"),
    ("auth/user/grant", "UserGrantRole"), ("auth/user/revoke", "UserRevokeRole"),
    ("auth/role/add", "RoleAdd"), ("auth/role/get", "RoleGet"), ("auth/role/list", "RoleList"),
    ("auth/role/delete", "RoleDelete"), ("auth/role/grant", "RoleGrantPermission"),
    ("auth/role/revoke", "RoleRevokePermission"),
    ("lock/lock", "Lock"), ("lock/unlock", "Unlock"),
    ("election/campaign", "Campaign"), ("election/proclaim", "Proclaim"), ("election/leader", "Leader"),
    ("election/observe", "Observe"), ("election/resign", "Resign"),
];

pub(super) fn method(path: &str) -> Option<&'static str> {
    let route = ["/v3/", "/v3beta/", "/v3alpha/"].iter().find_map(|api| path.strip_prefix(api))?;
    METHODS.iter().find(|(known, _)| *known == route).map(|(_, method)| *method)
}

/// A request's first message. That of a watch may be followed by more, at any time.
pub(super) fn first_message(body: &[u8]) -> Option<Value> {
    serde_json::Deserializer::from_slice(body).into_iter().next()?.ok()
}

/// Every `key` in a message, however deep in a Txn. serde_json's limit on nesting bounds the recursion.
pub(super) fn collect_keys(message: &Value, keys: &mut Vec<String>) {
    let key = message["key"].as_str().and_then(|key| {
        // The gateway takes either alphabet, padded or not.
        BASE64_URL_SAFE_NO_PAD
            .decode(key.trim_end_matches('=').replace('+', "-").replace('/', "_"))
            .ok()
    });
    let key = key.map(|key| bounded(&String::from_utf8_lossy(&key)));
    if let Some(key) = key.filter(|key| keys.len() < MAX_KEYS && !keys.contains(key)) {
        keys.push(key);
    }
    let fields = message.as_object().into_iter().flat_map(|fields| fields.values());
    fields
        .chain(message.as_array().into_iter().flatten())
        .for_each(|part| collect_keys(part, keys));
}

/// How grpc-gateway translates a gRPC code.
pub(crate) fn http_status(code: u8) -> StatusCode {
    match code {
        1 => StatusCode::REQUEST_TIMEOUT,
        3 | 9 | 11 => StatusCode::BAD_REQUEST,
        4 => StatusCode::GATEWAY_TIMEOUT,
        5 => StatusCode::NOT_FOUND,
        6 | 10 => StatusCode::CONFLICT,
        7 => StatusCode::FORBIDDEN,
        8 => StatusCode::TOO_MANY_REQUESTS,
        12 => StatusCode::NOT_IMPLEMENTED,
        14 => StatusCode::SERVICE_UNAVAILABLE,
        16 => StatusCode::UNAUTHORIZED,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// As etcd 3.4 and 3.5 write it. Later ones keep only `code` and `message`.
pub(crate) fn error_body(code: u8, message: &str, is_stream: bool) -> String {
    if !is_stream {
        return json!({"error": message, "message": message, "code": code}).to_string();
    }
    let status = http_status(code);
    let error = json!({"grpc_code": code, "http_code": status.as_u16(), "message": message, "http_status": status.canonical_reason()});
    format!("{}\n", json!({"error": error}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_found_once_each_throughout_a_nested_txn() {
        let txn = br#"{"compare": [{"key": "YQ=="}], "success": [{"requestPut": {"key": "YQ", "value": "eA=="}},
            {"request_txn": {"failure": [{"request_range": {"key": "Yg=="}}, {"key": "!"}]}}]} {"key": "#;
        let mut keys = Vec::new();
        collect_keys(&first_message(txn).unwrap(), &mut keys);
        assert_eq!(keys, ["a", "b"]);
    }
}
