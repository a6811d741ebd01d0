//! `staleApi`: an aggregated API that is registered, and whose server is down.

use brownout_journal::Call;
use brownout_profiles::faults::ApiGroup;
use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::{Value, json};

use super::hide_api::path_in_group;
use crate::kubernetes::status::text_response;

/// The aggregator answers for the group itself, and fails for its versions.
pub(crate) fn covers(api: &ApiGroup, call: &Call) -> bool {
    path_in_group(api, call).is_some_and(|version| !version.is_empty())
}

pub(super) fn unavailable() -> Response<Bytes> {
    text_response(StatusCode::SERVICE_UNAVAILABLE, "service unavailable")
}

/// Marks the group's versions as stale in `/apis`. A group that the cluster lacks is added, as
/// `v1beta1`, so that any cluster can have a broken one. Returns whether anything changed.
pub(crate) fn edit_discovery(api: &ApiGroup, document: &mut Value) -> bool {
    let name = api.group.as_str();
    if let Some(groups) = document.get_mut("items").and_then(Value::as_array_mut) {
        if !groups.iter().any(|group| group["metadata"]["name"] == name) {
            groups.push(json!({"metadata": {"name": name}, "versions": [{"version": "v1beta1"}]}));
        }
        let group = groups.iter_mut().find(|group| group["metadata"]["name"] == name);
        for version in
            group.and_then(|group| group.get_mut("versions")?.as_array_mut()).into_iter().flatten()
        {
            *version = json!({"version": version["version"], "freshness": "Stale"});
        }
        return true;
    }
    let listed = document.get_mut("groups").and_then(Value::as_array_mut);
    let Some(groups) = listed.filter(|groups| groups.iter().all(|group| group["name"] != name))
    else {
        return false;
    };
    let version = json!({"groupVersion": format!("{name}/v1beta1"), "version": "v1beta1"});
    groups.push(json!({"name": name, "versions": [version], "preferredVersion": version}));
    true
}
