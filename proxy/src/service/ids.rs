//! The id that a reply gives to what was created. It tells a second thing from the same thing again.

use std::sync::LazyLock;

use regex::Regex;

/// A key and its value, in JSON or in XML.
static ID: LazyLock<Regex> = LazyLock::new(|| {
    let key = r"([Ii][Dd]|u?uid|[A-Za-z_]+(?:Id|ID|_id|Arn|ARN|Url))";
    Regex::new(&format!(r#"["<]{key}(?:"\s*:\s*"?|>)([^"<,{{}}\[\]\s]{{1,512}})"#))
        .expect("it is valid")
});
/// A string in a protobuf message.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[A-Za-z0-9][A-Za-z0-9_./:-]{2,511}").expect("it is valid"));
/// Beginnings of the keys that name something else.
const OTHERS: [&str; 7] =
    ["request", "owner", "account", "trace", "correlation", "reservation", "lease"];

pub(crate) fn in_document(body: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(body);
    let pairs = ID.captures_iter(&text).map(|found| found.extract::<2>().1);
    let own = pairs.filter(|[key, id]| {
        *id != "null" && !OTHERS.iter().any(|other| key.to_ascii_lowercase().starts_with(other))
    });
    own.min_by_key(|[key, _]| !key.eq_ignore_ascii_case("id")).map(|[_, id]| id.into())
}

/// With no schema at hand, a message's first string has to do.
pub(crate) fn in_grpc_message(framed: &[u8]) -> Option<String> {
    let message = framed.get(5..).filter(|_| framed[0] == 0)?;
    in_document(message)
        .or_else(|| Some(WORD.find(&String::from_utf8_lossy(message))?.as_str().into()))
}

#[test]
fn the_id_is_the_things_and_not_the_requests() {
    let id = |body: &str| in_document(body.as_bytes());
    assert_eq!(id(r#"{"zoneId": "z", "valid": true, "id": 7}"#).unwrap(), "7");
    assert_eq!(id("<R><requestId>r</requestId><item><instanceId>i-1</instanceId>").unwrap(), "i-1");
    assert_eq!(id(r#"{"request_id":"r","lease_id":"","data":{"version":2}}"#), None);
    assert_eq!(in_grpc_message(b"\0\0\0\0\x0b\x0a\x09\x08\x01\x12\x05vol-1").unwrap(), "vol-1");
}
