//! The paths of the Kubernetes API.

use brownout_journal::{Call, SERVICE_PREFIX};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const STATED: &str = "/state-of/";
const COUNTED: &str = "/created-in/";

/// The objects of one resource, in one namespace or in all.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Collection(String);

impl Collection {
    /// An empty `namespace` means all of them, or that the resource has none.
    pub fn new(api_version: &str, plural: &str, namespace: &str) -> Self {
        let scope = match namespace {
            "" => String::new(),
            namespace => format!("/namespaces/{}", escaped(namespace)),
        };
        Self(format!("{}{scope}/{}", api_path(api_version), escaped(plural)))
    }

    /// Stands for what a service holds. `is_stated` says that its own `state` tells that.
    pub fn of_service(name: &str, is_stated: bool) -> Self {
        Self(format!("{}{name}", if is_stated { STATED } else { COUNTED }))
    }

    /// The name of the service that it stands for, and whether that has a `state`.
    pub fn service(&self) -> Option<(&str, bool)> {
        let stated = self.0.strip_prefix(STATED).map(|name| (name, true));
        stated.or(self.0.strip_prefix(COUNTED).map(|name| (name, false)))
    }

    /// The one that a request is about.
    pub fn of_call(call: &Call) -> Option<Self> {
        let resource = call.resource.as_deref()?;
        let api_version = match call.path.as_ref()?.split('/').collect::<Vec<_>>()[..] {
            ["", "api", version, ..] => version.to_owned(),
            ["", "apis", group, version, ..] => format!("{group}/{version}"),
            _ => return None,
        };
        let namespace = call.namespace.as_deref().filter(|_| resource != "namespaces");
        Some(Self::new(&api_version, resource, namespace.unwrap_or_default()))
    }

    /// `PLURAL.GROUP`, or in the core group `PLURAL`.
    pub fn resource(&self) -> String {
        if let Some((name, _)) = self.service() {
            return format!("{SERVICE_PREFIX}{name}");
        }
        match self.path().split('/').collect::<Vec<_>>()[..] {
            ["", "apis", group, .., plural] => format!("{plural}.{group}"),
            [.., plural] => plural.into(),
            [] => String::new(),
        }
    }

    /// Such as `/apis/apps/v1`.
    pub fn api_path(&self) -> String {
        let steps = if self.path().starts_with("/apis/") { 4 } else { 3 };
        self.path().split('/').take(steps).collect::<Vec<_>>().join("/")
    }

    /// With one part of a name in place of another.
    pub fn replace(&self, from: &str, to: &str) -> Self {
        Self(self.0.replace(&escaped(from), &escaped(to)))
    }

    pub fn path(&self) -> &str {
        &self.0
    }

    pub fn object(&self, name: &str) -> String {
        format!("{}/{}", self.0, escaped(name))
    }

    /// The path that lists those with such labels.
    pub fn labelled(&self, selector: &str) -> String {
        format!("{}?labelSelector={}", self.0, escaped(selector))
    }
}

pub(super) fn api_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escaped(group), escaped(version)),
        None => format!("/api/{}", escaped(api_version)),
    }
}

pub(super) fn escaped(step: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-');
    utf8_percent_encode(step, ESCAPED).to_string()
}
