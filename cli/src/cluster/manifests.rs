//! `--apply`: server-side apply of manifests, with no need for kubectl.

use std::path::PathBuf;
use std::time::Duration;

use brownout_profiles::document::{Document, Format};
use brownout_proxy::{HttpRoute, fetch};
use brownout_server::Error;
use http::{Method, Request, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::sources;

/// Manifests may hold Secrets.
pub const MANIFEST_FORMAT: Format = Format { max_bytes: 64 << 20, secret: true, strict: false };
/// For a CRD to be served after it has been applied.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(15);
const CRD: &str = "CustomResourceDefinition";

pub struct Manifests(Vec<Manifest>);

struct Manifest {
    object: Value,
    document: Document,
}

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut manifests = Vec::new();
        for file in paths
            .iter()
            .map(|path| sources::documents_at(path))
            .collect::<Result<Vec<_>, _>>()?
            .concat()
        {
            for document in Document::read_all(
                &file.display().to_string(),
                sources::open(&file)?,
                MANIFEST_FORMAT,
            )? {
                let root: Value = document.deserialize()?;
                let listed = root["items"]
                    .as_array()
                    .filter(|_| root["kind"].as_str().is_some_and(|kind| kind.ends_with("List")));
                for object in listed.map_or(std::slice::from_ref(&root), Vec::as_slice) {
                    let manifest = Manifest { object: object.clone(), document: document.clone() };
                    if let Some(field) = ["/apiVersion", "/kind", "/metadata/name"]
                        .into_iter()
                        .find(|field| manifest.text(field).is_empty())
                    {
                        let cause = format!("the object has no `{}`", field[1..].replace('/', "."));
                        return Err(document.error_at("", cause, "give plain Kubernetes manifests; render Helm charts and kustomizations first").into());
                    }
                    manifests.push(manifest);
                }
            }
        }
        manifests.sort_by_key(|manifest| !matches!(manifest.text("/kind"), "Namespace" | CRD));
        Ok(Self(manifests))
    }

    /// On return, the kinds that the manifests define are served.
    pub async fn apply(&self, route: &HttpRoute) -> Result<(), Error> {
        for manifest in &self.0 {
            manifest.apply(route).await?;
        }
        for crd in self.0.iter().filter(|manifest| manifest.text("/kind") == CRD) {
            for version in crd.object["spec"]["versions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|version| version["served"] == true)
            {
                let api_version = format!(
                    "{}/{}",
                    crd.text("/spec/group"),
                    version["name"].as_str().unwrap_or_default()
                );
                crd.discover(route, &api_version, crd.text("/spec/names/kind")).await?;
            }
        }
        Ok(())
    }
}

impl Manifest {
    fn text(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    async fn apply(&self, route: &HttpRoute) -> Result<(), Error> {
        let (kind, name) = (self.text("/kind"), self.text("/metadata/name"));
        let (base, resource) = self.discover(route, self.text("/apiVersion"), kind).await?;
        let namespace = Some(self.text("/metadata/namespace"))
            .filter(|namespace| !namespace.is_empty())
            .unwrap_or("default");
        let scope = if resource["namespaced"] == true {
            format!("/namespaces/{}", escaped(namespace))
        } else {
            String::new()
        };
        let path = format!(
            "{base}{scope}/{}/{}?fieldManager=brownout&force=true",
            resource["name"].as_str().unwrap_or_default(),
            escaped(name)
        );
        match send(route, Method::PATCH, &path, self.object.to_string()).await? {
            (status, _) if status.is_success() => Ok(()),
            (status, answer) => {
                let cause = format!(
                    "the API server refused the {kind} `{name}`: {}",
                    answer["message"].as_str().unwrap_or(status.as_str())
                );
                Err(self.document.error_at("", cause, "correct the manifest").into())
            }
        }
    }

    /// The path of a kind's API version, and its entry in discovery.
    async fn discover(
        &self,
        route: &HttpRoute,
        api_version: &str,
        kind: &str,
    ) -> Result<(String, Value), Error> {
        let steps: Vec<_> = api_version.split('/').map(escaped).collect();
        let base =
            format!("/{}/{}", if steps.len() == 1 { "api" } else { "apis" }, steps.join("/"));
        let is_wanted = |resource: &&Value| {
            resource["kind"] == kind
                && resource["name"].as_str().is_some_and(|name| !name.contains('/'))
        };
        let deadline = Instant::now() + DISCOVERY_TIMEOUT;
        while Instant::now() < deadline {
            let (_, listed) = send(route, Method::GET, &base, String::new()).await?;
            if let Some(resource) =
                listed["resources"].as_array().into_iter().flatten().find(is_wanted)
            {
                return Ok((base, resource.clone()));
            }
            sleep(Duration::from_millis(50)).await;
        }
        Err(self
            .document
            .error_at(
                "kind",
                format!("the cluster has no kind {kind} in {api_version}"),
                "check the spelling, or --apply its CRD too",
            )
            .into())
    }
}

fn escaped(step: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-');
    utf8_percent_encode(step, ESCAPED).to_string()
}

async fn send(
    route: &HttpRoute,
    method: Method,
    path: &str,
    body: String,
) -> Result<(StatusCode, Value), Error> {
    let failed = |error: &dyn std::fmt::Display| {
        Error::environment(format!("--apply: {method} {path} failed: {error}"), "run it again")
    };
    let content_type =
        if method == Method::PATCH { "application/apply-patch+yaml" } else { "application/json" };
    let request = Request::builder()
        .method(&method)
        .uri(path)
        .header("content-type", content_type)
        .body(body.into());
    let response = fetch(route, request.map_err(|error| failed(&error))?)
        .await
        .map_err(|error| failed(&error))?;
    Ok((response.status(), serde_json::from_slice(response.body()).unwrap_or_default()))
}
