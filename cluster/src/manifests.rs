//! `--apply`: server-side apply of manifests, with no need for kubectl.

use std::path::PathBuf;
use std::time::Duration;

use brownout_host::files;
use brownout_profiles::document::{Document, Format};
use brownout_server::Error;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{ApiError, Client, Fields};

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
            .map(|path| files::documents_at(path))
            .collect::<Result<Vec<_>, _>>()?
            .concat()
        {
            for document in Document::read_all(
                &file.display().to_string(),
                files::open(&file)?,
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
                        .find(|field| manifest.object.text(field).is_empty())
                    {
                        let cause = format!("the object has no `{}`", field[1..].replace('/', "."));
                        return Err(document.error_at("", cause, "give plain Kubernetes manifests; render Helm charts and kustomizations first").into());
                    }
                    manifests.push(manifest);
                }
            }
        }
        manifests
            .sort_by_key(|manifest| !matches!(manifest.object.text("/kind"), "Namespace" | CRD));
        Ok(Self(manifests))
    }

    /// On return, the kinds that the manifests define are served.
    pub async fn apply(&self, client: &Client) -> Result<(), Error> {
        for manifest in &self.0 {
            client.apply(&manifest.object).await.map_err(|error| manifest.refusal(error))?;
            if manifest.object.kind() == CRD {
                manifest.await_served(client).await?;
            }
        }
        Ok(())
    }
}

impl Manifest {
    async fn await_served(&self, client: &Client) -> Result<(), Error> {
        let (crd, deadline) = (&self.object, Instant::now() + DISCOVERY_TIMEOUT);
        for version in crd.items("/spec/versions").iter().filter(|each| each["served"] == true) {
            let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
            let sample = json!({"apiVersion": api_version, "kind": crd.text("/spec/names/kind")});
            // Discovery cannot be watched.
            while let Err(error) = client.collection_of(&sample).await {
                if Instant::now() > deadline {
                    return Err(self.refusal(error));
                }
                sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(())
    }

    fn refusal(&self, error: ApiError) -> Error {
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
            ApiError::Unanswered(_) => error.into(),
        }
    }
}
