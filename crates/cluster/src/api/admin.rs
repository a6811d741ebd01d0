//! Writes to a local cluster, where everything is Brownout's and goes with it.

use serde_json::{Value, json};

use super::client::{ApiError, Client, Patch};
use super::collection::Collection;

/// Only a [`crate::LocalCluster`] gives one.
#[derive(Clone)]
pub struct Admin(Client);

impl std::ops::Deref for Admin {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Admin {
    pub(crate) fn of_local_cluster(client: Client) -> Self {
        Self(client)
    }

    pub(crate) async fn post(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        self.0.unguarded_post(path, object).await
    }

    /// Server-side apply. It also makes the object's namespace, if that is missing.
    pub(crate) async fn apply(&self, object: &Value) -> Result<Value, ApiError> {
        let name = self.namespace_of(object).await?;
        let namespaces = Collection::new("v1", "namespaces", "");
        if !name.is_empty() && self.get(&namespaces.object(name)).await?.is_none() {
            self.post(namespaces.path(), &json!({"metadata": {"name": name}})).await?;
        }
        self.0.unguarded_apply(object).await
    }

    pub(crate) async fn patch(
        &self,
        path: &str,
        how: Patch,
        patch: &Value,
    ) -> Result<Value, ApiError> {
        self.0.unguarded_patch(path, how, patch).await
    }

    /// What is gone already is no error. `options` are DeleteOptions.
    pub(crate) async fn delete(&self, path: &str, options: Option<Value>) -> Result<(), ApiError> {
        let options = options.unwrap_or_else(|| json!({"propagationPolicy": "Background"}));
        self.0.unguarded_delete(path, &options).await
    }
}
