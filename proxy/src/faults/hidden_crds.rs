//! The CRDs of a group that `hideApi` hides. Some clients learn of a new API only from their ADDED events.

use std::cell::RefCell;
use std::collections::BTreeMap;

use brownout_journal::Call;
use brownout_profiles::Fault;
use brownout_rules::Flow;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::http::body::BoxError;
use crate::http::exchange::Exchange;

/// Whether it lists or watches whole CRDs, whatever their labels.
pub(crate) fn are_read_by(call: &Call) -> bool {
    is_about_crds(call)
        && matches!(call.verb.as_deref(), Some("list" | "watch"))
        && call.representation.is_none()
        && call.label_selector.is_none()
}

pub(super) fn is_got_by(call: &Call, group: &str) -> bool {
    is_about_crds(call)
        && call.verb.as_deref() == Some("get")
        && call.name.as_deref().is_some_and(|name| is_in(name, group))
}

fn is_about_crds(call: &Call) -> bool {
    call.resource.as_deref() == Some("customresourcedefinitions")
        && call.group.as_deref() == Some("apiextensions.k8s.io")
}

/// A CRD is named PLURAL.GROUP.
pub(crate) fn is_in(name: &str, group: &str) -> bool {
    name.split_once('.').is_some_and(|(_, own)| own == group)
}

/// Those that are hidden from this flow right now.
pub(crate) fn groups(flow: &Flow) -> Vec<String> {
    let groups = RefCell::new(Vec::new());
    if are_read_by(flow.call()) {
        flow.is_facing(|fault| {
            let Fault::HideApi(api) = fault else { return false };
            groups.borrow_mut().push(api.group.clone());
            false
        });
    }
    let is_hidden = |group: &String| {
        flow.is_facing(|fault| matches!(fault, Fault::HideApi(api) if api.group == *group))
    };
    groups.into_inner().into_iter().filter(is_hidden).collect()
}

/// The list without them, if it had any.
pub(super) fn leave_out(flow: &Flow, list: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Named {
        metadata: Value,
    }
    let is_hidden_by = |crd: &RawValue, fault: &Fault| {
        let Fault::HideApi(api) = fault else { return false };
        serde_json::from_str::<Named>(crd.get())
            .is_ok_and(|crd| is_in(crd.metadata["name"].as_str().unwrap_or_default(), &api.group))
    };
    let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_slice(list).ok()?;
    let mut crds: Vec<&RawValue> = serde_json::from_str(fields.get("items")?.get()).ok()?;
    let hits = flow.decide_part(None, |fault| crds.iter().any(|crd| is_hidden_by(crd, fault)));
    hits.first()?;
    crds.retain(|crd| !hits.iter().any(|hit| is_hidden_by(crd, hit.fault())));
    let items = serde_json::value::to_raw_value(&crds).ok()?;
    fields.insert("items", &items);
    serde_json::to_vec(&fields).ok()
}

/// The events that their installation would send on this watch.
pub(crate) async fn added(exchange: &Exchange, groups: &[String]) -> Result<Vec<String>, BoxError> {
    let list = exchange.look_up("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").await?;
    let only = exchange.flow.call().name.as_deref();
    let is_back = |crd: &&Value| {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        only.is_none_or(|only| only == name) && groups.iter().any(|group| is_in(name, group))
    };
    let event = |crd: &Value| {
        let mut crd = crd.clone();
        crd["apiVersion"] = "apiextensions.k8s.io/v1".into();
        crd["kind"] = "CustomResourceDefinition".into();
        format!("{}\n", json!({"type": "ADDED", "object": crd}))
    };
    Ok(list["items"].as_array().into_iter().flatten().filter(is_back).map(event).collect())
}
