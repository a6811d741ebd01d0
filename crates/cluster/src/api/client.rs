//! Reads a cluster. Its writes are private to this folder, where each is guarded.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::{Error, lock};
use brownout_project::access::ClusterAccess;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use http::Method;
use kube::api::{GroupVersionKind, WatchEvent};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::discovery::{self, Scope};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};

use super::collection::{Collection, api_path, escaped};
use crate::Fields;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// The name under which the server records what Brownout has written.
pub(super) const FIELD_MANAGER: &str = "brownout";
pub const WATCH_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    namespace: Arc<str>,
    discovered: Arc<Mutex<HashMap<GroupVersionKind, Resource>>>,
}

#[derive(Clone)]
struct Resource {
    plural: String,
    is_namespaced: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("the cluster has no kind {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
    #[error("{0}")]
    Unanswered(String),
    /// The ledger's own refusal. It names the object.
    #[error("{0} is there already, and is left as it is")]
    NotOurs(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether the same call may succeed later: a webhook is not up yet, or the server is getting over a fault.
    pub fn is_passing(&self) -> bool {
        match self {
            // Server-side apply answers a field that the schema lacks with a 500, and gives no cause.
            Self::Refused { message, .. }
                if message.starts_with("failed to create typed patch") =>
            {
                false
            }
            Self::Refused { code, .. } => *code >= 500 || *code == 429,
            Self::Unanswered(_) => true,
            Self::UnknownKind { .. } | Self::NotOurs(_) => false,
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self::Refused { code: status.code, message: status.message }
            }
            // The outer errors only name the library's layers.
            other => {
                let causes =
                    std::iter::successors(Some(&other as &dyn std::error::Error), |it| it.source());
                Self::Unanswered(causes.last().map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::environment(
            format!("a call of Brownout's own to the cluster failed: {error}"),
            "check the cluster, and the kubeconfig's rights",
        )
    }
}

#[derive(Clone, Copy)]
pub enum Patch {
    Json,
    Merge,
    StrategicMerge,
}

pub enum Change {
    /// It was there when the watch began, or has been added or changed since.
    Present(Value),
    Deleted(Value),
}

impl Change {
    fn of(event: WatchEvent<Value>) -> Option<Self> {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => Some(Self::Present(object)),
            WatchEvent::Deleted(object) => Some(Self::Deleted(object)),
            WatchEvent::Bookmark(_) | WatchEvent::Error(_) => None,
        }
    }
}

fn unusable(error: &dyn std::fmt::Display) -> Error {
    Error::environment(
        format!("cannot use the kubeconfig: {error}"),
        "check that `kubectl get pods` works; --kubeconfig and --context choose the cluster",
    )
}

impl Client {
    pub async fn new(access: &ClusterAccess) -> Result<Self, Error> {
        Self::of_kubeconfig(
            Kubeconfig::from_yaml(access.kubeconfig()).map_err(|error| unusable(&error))?,
        )
        .await
    }

    /// From a kubeconfig that a caller has sent. It reads no file and runs no program that this names.
    pub async fn of_callers(kubeconfig: &str) -> Result<Self, Error> {
        let mut kubeconfig = Kubeconfig::from_yaml(kubeconfig).map_err(|error| unusable(&error))?;
        for user in kubeconfig.auth_infos.iter_mut().filter_map(|it| it.auth_info.as_mut()) {
            (user.exec, user.auth_provider, user.token_file) = (None, None, None);
            (user.client_certificate, user.client_key) = (None, None);
        }
        for cluster in kubeconfig.clusters.iter_mut().filter_map(|it| it.cluster.as_mut()) {
            cluster.certificate_authority = None;
        }
        Self::of_kubeconfig(kubeconfig).await
    }

    async fn of_kubeconfig(kubeconfig: Kubeconfig) -> Result<Self, Error> {
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .map_err(|error| unusable(&error))?;
        // As in kubectl, HTTPS_PROXY is not for loopback.
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            config.proxy_url = None;
        }
        Self::of_config(config).map_err(|error| unusable(&error))
    }

    /// With the pod's own ServiceAccount.
    pub fn in_cluster() -> Result<Self, Error> {
        let unusable = |error: &dyn std::fmt::Display| {
            Error::environment(format!("cannot use the pod's account: {error}"), "mount its token")
        };
        let config = kube::Config::incluster_env().map_err(|error| unusable(&error))?;
        Self::of_config(config).map_err(|error| unusable(&error))
    }

    fn of_config(config: kube::Config) -> kube::Result<Self> {
        let namespace = config.default_namespace.as_str().into();
        Ok(Self { kube: config.try_into()?, namespace, discovered: Arc::default() })
    }

    /// Replaces the context's namespace, if one is given.
    pub fn in_namespace(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map_or(self.namespace, Into::into), ..self }
    }

    /// For objects that name none.
    pub fn default_namespace(&self) -> &str {
        &self.namespace
    }

    /// The namespace that an object belongs in, which is empty if its kind has none.
    pub async fn namespace_of<'a>(&'a self, object: &'a Value) -> Result<&'a str, ApiError> {
        let resource = self.discover(object).await?;
        Ok(match object.namespace() {
            _ if !resource.is_namespaced => "",
            "" => self.default_namespace(),
            namespace => namespace,
        })
    }

    /// Where an object belongs. One that needs a namespace and names none goes to the context's.
    pub async fn collection_of(&self, object: &Value) -> Result<Collection, ApiError> {
        let plural = self.discover(object).await?.plural;
        Ok(Collection::new(object.text("/apiVersion"), &plural, self.namespace_of(object).await?))
    }

    /// All objects of the first resource that has this plural name, in its group's preferred version.
    pub async fn collection_named(&self, plural: &str) -> Result<Option<Collection>, ApiError> {
        let groups = self.get("/apis").await?.unwrap_or_default();
        let versions =
            groups.items("/groups").iter().map(|it| it.text("/preferredVersion/groupVersion"));
        for api_version in ["v1"].into_iter().chain(versions) {
            // A broken aggregated API must not hide the others.
            let served = self.get(&api_path(api_version)).await.ok().flatten().unwrap_or_default();
            if !served.named("/resources", plural).is_null() {
                return Ok(Some(Collection::new(api_version, plural, "")));
            }
        }
        Ok(None)
    }

    pub async fn path_of(&self, object: &Value) -> Result<String, ApiError> {
        Ok(self.collection_of(object).await?.object(object.name()))
    }

    async fn discover(&self, object: &Value) -> Result<Resource, ApiError> {
        let (api_version, kind) = (object.text("/apiVersion"), object.kind());
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        // kube puts these in a path as they are.
        let key = GroupVersionKind::gvk(&escaped(group), &escaped(version), kind);
        if let Some(known) = lock(&self.discovered).get(&key) {
            return Ok(known.clone());
        }
        let found = in_time(async {
            match discovery::pinned_kind(&self.kube, &key).await {
                Err(kube::Error::Discovery(_)) => Ok(None),
                found => found.map(Some),
            }
        });
        let unknown =
            || ApiError::UnknownKind { api_version: api_version.into(), kind: kind.into() };
        let (served, abilities) = if_found(found.await)?.flatten().ok_or_else(unknown)?;
        let is_namespaced = abilities.scope == Scope::Namespaced;
        let resource = Resource { plural: served.plural, is_namespaced };
        lock(&self.discovered).insert(key, resource.clone());
        Ok(resource)
    }

    /// An object or a list, unless there is no such thing.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        if_found(self.send(Method::GET, path, JSON, &Value::Null).await)
    }

    /// What is not JSON, such as a log.
    pub async fn get_text(&self, path: &str) -> Result<String, ApiError> {
        let request = request(Method::GET, path, JSON, &Value::Null)?;
        let reply = in_time(async {
            let mut bytes = Vec::new();
            let mut body = std::pin::pin!(self.kube.request_stream(request).await?);
            let read = futures_util::AsyncReadExt::read_to_end(&mut body, &mut bytes).await;
            read.map(|_| bytes).map_err(kube::Error::ReadEvents)
        });
        Ok(String::from_utf8_lossy(&reply.await?).into_owned())
    }

    /// What the server would store. It stores nothing, and calls no webhook that has side effects.
    pub async fn dry_run(
        &self,
        collection: &Collection,
        object: &Value,
    ) -> Result<Value, ApiError> {
        self.send(Method::POST, &format!("{}?dryRun=All", collection.path()), JSON, object).await
    }

    pub(super) async fn unguarded_post(
        &self,
        path: &str,
        object: &Value,
    ) -> Result<Value, ApiError> {
        self.send(Method::POST, &format!("{path}?fieldManager={FIELD_MANAGER}"), JSON, object).await
    }

    /// Server-side apply, which takes over the fields of other managers.
    pub(super) async fn unguarded_apply(&self, object: &Value) -> Result<Value, ApiError> {
        let path =
            format!("{}?fieldManager={FIELD_MANAGER}&force=true", self.path_of(object).await?);
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", object).await
    }

    pub(super) async fn unguarded_patch(
        &self,
        path: &str,
        how: Patch,
        patch: &Value,
    ) -> Result<Value, ApiError> {
        let content_type = match how {
            Patch::Json => "application/json-patch+json",
            Patch::Merge => "application/merge-patch+json",
            Patch::StrategicMerge => "application/strategic-merge-patch+json",
        };
        self.send(Method::PATCH, path, content_type, patch).await
    }

    /// What is gone already is no error. `options` are DeleteOptions.
    pub(super) async fn unguarded_delete(
        &self,
        path: &str,
        options: &Value,
    ) -> Result<(), ApiError> {
        if_found(self.send(Method::DELETE, path, JSON, options).await).map(drop)
    }

    /// Deletes the object of that uid, and no namesake that has taken its place.
    pub(super) async fn delete_exactly(
        &self,
        path: &str,
        uid: &str,
        propagation: &str,
    ) -> Result<(), ApiError> {
        let options = json!({"propagationPolicy": propagation, "preconditions": {"uid": uid}});
        match self.unguarded_delete(path, &options).await {
            Err(error) if error.code() == Some(409) => Ok(()),
            deleted => deleted,
        }
    }

    /// Each object, and then each change, for ever. After a break it gives each object again.
    pub fn watch(&self, collection: &Collection) -> BoxStream<'static, Change> {
        let client = self.clone();
        let collection = collection.clone();
        let watches = stream::iter(0u64..).then(move |earlier| {
            let watch = client.watch_once(&collection, "");
            async move {
                if earlier > 0 {
                    tokio::time::sleep(WATCH_PAUSE).await;
                }
                watch
            }
        });
        watches.flatten().boxed()
    }

    /// The changes after a resource version, until the first break. With none, each object comes first.
    pub fn watch_once(&self, collection: &Collection, version: &str) -> BoxStream<'static, Change> {
        let kube = self.kube.clone();
        let path = format!("{}?watch=true&resourceVersion={}", collection.path(), escaped(version));
        let watch = stream::once(async move {
            let request = request(Method::GET, &path, JSON, &Value::Null).ok()?;
            kube.request_events::<Value>(request).await.ok()
        });
        let events = watch.filter_map(async |watch| watch).flatten();
        events.filter_map(async |event| event.ok().and_then(Change::of)).boxed()
    }

    /// One connection to a port of a pod's loopback.
    pub async fn dial_pod(
        &self,
        namespace: &str,
        name: &str,
        port: u16,
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + use<>, ApiError> {
        let pods: kube::Api<k8s_openapi::api::core::v1::Pod> =
            kube::Api::namespaced(self.kube.clone(), namespace);
        let mut forward = in_time(pods.portforward(name, &[port])).await?;
        forward.take_stream(port).ok_or_else(|| ApiError::Unanswered("the port is closed".into()))
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        in_time(self.kube.request(request(method, path, content_type, body)?)).await
    }
}

const JSON: &str = "application/json";

fn request(
    method: Method,
    path: &str,
    content_type: &str,
    body: &Value,
) -> Result<http::Request<Vec<u8>>, ApiError> {
    http::Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", content_type)
        .header("user-agent", "brownout")
        .body(if body.is_null() { Vec::new() } else { body.to_string().into() })
        .map_err(|error| ApiError::Unanswered(format!("cannot ask for {path}: {error}")))
}

async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let late = |_| ApiError::Unanswered(format!("no answer in {} s", REQUEST_TIMEOUT.as_secs()));
    Ok(tokio::time::timeout(REQUEST_TIMEOUT, call).await.map_err(late)??)
}

fn if_found<T>(reply: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match reply {
        Err(error) if error.code() == Some(404) => Ok(None),
        reply => reply.map(Some),
    }
}
