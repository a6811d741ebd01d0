//! `hideApi`: an API group whose CRDs are not installed yet.

use brownout_journal::Call;
use brownout_profiles::faults::ApiGroup;
use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::Value;

use crate::kubernetes::status::text_response;

/// What follows `/apis/GROUP` in the call's path, if it starts so.
pub(super) fn path_in_group<'a>(api: &ApiGroup, call: &'a Call) -> Option<&'a str> {
    let rest = call.path.as_deref()?.strip_prefix("/apis/")?.strip_prefix(&api.group)?;
    (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_matches('/'))
}

pub(crate) fn covers(api: &ApiGroup, call: &Call) -> bool {
    path_in_group(api, call).is_some()
}

pub(super) fn not_found() -> Response<Bytes> {
    text_response(StatusCode::NOT_FOUND, "404 page not found")
}

/// Takes the group out of `/apis`, in either format. Returns whether it was there.
pub(crate) fn edit_discovery(api: &ApiGroup, document: &mut Value) -> bool {
    [("/items", "/metadata/name"), ("/groups", "/name")].into_iter().any(|(list, name)| {
        let Some(groups) = document.pointer_mut(list).and_then(Value::as_array_mut) else {
            return false;
        };
        let before = groups.len();
        groups.retain(|group| group.pointer(name).and_then(Value::as_str) != Some(&api.group));
        groups.len() < before
    })
}
