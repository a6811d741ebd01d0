//! The objects of `--apply` and `--work`, and server-side apply of them with no need for kubectl.

mod capabilities;
mod render;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brownout_base::Error;
use brownout_profiles::document::Document;
pub use render::{MANIFEST_FORMAT, Packaging, Rendering};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{ApiError, Client, Fields, Ledger};

/// For a CRD to be served after it has been applied.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(15);
pub(crate) const CRD: &str = "CustomResourceDefinition";

/// Namespaces and CRDs come first, and otherwise they are in the order given.
#[derive(Clone, Default)]
pub struct Manifests(pub(crate) Vec<Manifest>);

#[derive(Clone)]
pub(crate) struct Manifest {
    pub object: Value,
    document: Document,
}

impl Manifests {
    pub async fn read(paths: &[PathBuf], rendering: &Rendering) -> Result<Self, Error> {
        let mut manifests: Vec<Manifest> = Vec::new();
        for path in paths {
            let earlier = manifests.len();
            let defined = manifests.iter().flat_map(|it| capabilities::defined_by(&it.object));
            let defined = defined.collect();
            for document in rendering.documents(path, defined).await? {
                manifests.extend(Manifest::all_in(&document)?);
            }
            if manifests.len() == earlier {
                let name = if path == Path::new("-") { "stdin".as_ref() } else { path.as_path() };
                return Err(Error::invalid(
                    format!("{} holds no Kubernetes object", name.display()),
                    "check that whatever wrote it has succeeded",
                ));
            }
        }
        manifests.retain(|manifest| is_part_of_install(&manifest.object));
        manifests.sort_by_key(|manifest| !matches!(manifest.object.kind(), "Namespace" | CRD));
        Ok(Self(manifests))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().map(|manifest| &manifest.object)
    }

    /// As after `kubectl apply`. Gives the titles of the objects that came in several forms.
    pub(crate) fn keep_last_of_each(&mut self, default_namespace: &str) -> Vec<String> {
        let mut places = BTreeMap::new();
        let mut repeated = Vec::new();
        for manifest in std::mem::take(&mut self.0) {
            let object = &manifest.object;
            let namespace = Some(object.namespace()).filter(|it| !it.is_empty());
            let key = [
                object.group(),
                object.kind(),
                namespace.unwrap_or(default_namespace),
                object.name(),
            ];
            let place = *places.entry(key.map(String::from)).or_insert(self.0.len());
            match self.0.get_mut(place) {
                None => self.0.push(manifest),
                Some(earlier) if earlier.object == *object => {}
                Some(earlier) => {
                    repeated.push(object.title());
                    *earlier = manifest;
                }
            }
        }
        repeated.dedup();
        repeated
    }

    /// Of the Helm hooks that would run a container.
    pub(crate) fn hook_titles(&self) -> Vec<String> {
        let hooks = self
            .objects()
            .filter(|it| hooks_of(it).is_some() && matches!(it.kind(), "Job" | "Pod"));
        hooks.map(Fields::title).collect()
    }

    /// Whether one of these is a CRD in the API group.
    pub(crate) fn defines(&self, group: &str) -> bool {
        self.objects().any(|object| object.kind() == CRD && object.text("/spec/group") == group)
    }

    pub fn custom_resources(&self) -> impl Iterator<Item = &Value> {
        self.objects().filter(|object| self.defines(object.group()))
    }

    /// On return, the kinds that the manifests define are served.
    /// Gives each object as it was stored.
    pub async fn apply(&self, ledger: &Ledger) -> Result<Vec<Value>, Error> {
        let mut stored = Vec::new();
        for manifest in &self.0 {
            stored.push(manifest.apply(ledger).await.map_err(|error| manifest.refusal(error))?);
        }
        Ok(stored)
    }
}

/// `helm template` also renders the hooks for upgrades, deletion and tests.
fn is_part_of_install(object: &Value) -> bool {
    hooks_of(object).is_none_or(|hooks| hooks.contains("-install"))
}

fn hooks_of(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"]["helm.sh/hook"].as_str()
}

/// `kubectl apply` takes a null for an absent field, and server-side apply refuses it.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl Manifest {
    fn all_in(document: &Document) -> Result<Vec<Self>, Error> {
        let mut root: Value = document.deserialize()?;
        drop_nulls(&mut root);
        let listed = root["items"].as_array().filter(|_| root.kind().ends_with("List"));
        let checked = |object: &Value| {
            let mut required = ["/apiVersion", "/kind", "/metadata/name"].into_iter();
            let Some(field) = required.find(|field| object.text(field).is_empty()) else {
                return Ok(Self { object: object.clone(), document: document.clone() });
            };
            let cause = format!("the object has no `{}`", field[1..].replace('/', "."));
            let hint = "give Kubernetes manifests, or the folder of a kustomization or a chart";
            Err(document.error_at("", cause, hint).into())
        };
        listed.map_or(std::slice::from_ref(&root), Vec::as_slice).iter().map(checked).collect()
    }

    pub async fn apply(&self, ledger: &Ledger) -> Result<Value, ApiError> {
        let stored = ledger.apply(&self.object).await?;
        if self.object.kind() == CRD {
            self.await_served(ledger.client()).await?;
        }
        Ok(stored)
    }

    async fn await_served(&self, client: &Client) -> Result<(), ApiError> {
        let crd = &self.object;
        let deadline = Instant::now() + DISCOVERY_TIMEOUT;
        for version in crd.items("/spec/versions").iter().filter(|each| each["served"] == true) {
            let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
            let sample = json!({"apiVersion": api_version, "kind": crd.text("/spec/names/kind")});
            // Discovery cannot be watched.
            while let Err(error) = client.collection_of(&sample).await {
                if Instant::now() > deadline {
                    return Err(error);
                }
                sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(())
    }

    pub fn refusal(&self, error: ApiError) -> Error {
        let Self { object, document } = self;
        match error {
            ApiError::Refused { message, .. } => {
                let cause = format!(
                    "the API server refused the {} `{}`: {message}",
                    object.kind(),
                    object.name()
                );
                document.error_at("", cause, "correct the manifest").into()
            }
            ApiError::UnknownKind { .. } => document
                .error_at("kind", error.to_string(), "check the spelling, or --apply its CRD too")
                .into(),
            ApiError::NotOurs(_) => {
                document.error_at("", error.to_string(), "give it a name that is free").into()
            }
            ApiError::Unanswered(_) => error.into(),
        }
    }
}

#[tokio::test]
async fn nulls_are_dropped_and_the_last_of_an_object_counts() {
    let text = "
{apiVersion: a/v1, kind: A, metadata: {name: x}, spec: {size: 1}}
---
{apiVersion: a/v1, kind: A, metadata: {name: x, namespace: other}}
---
{apiVersion: a/v1, kind: A, metadata: {name: x, namespace: other}}
---
{apiVersion: a/v2, kind: A, metadata: {name: x, namespace: default, labels: null}, spec: null}";
    let rendering = Rendering { stdin: Some(text.into()), ..Rendering::default() };
    let mut manifests = Manifests::read(&["-".into()], &rendering).await.unwrap();
    assert_eq!(manifests.keep_last_of_each("default"), ["A default/x"]);
    let last = json!({"apiVersion": "a/v2", "kind": "A", "metadata": {"name": "x", "namespace": "default"}});
    assert_eq!(manifests.objects().count(), 2);
    assert_eq!(manifests.objects().next(), Some(&last));
}
