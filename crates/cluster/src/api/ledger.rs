//! What Brownout has created in a cluster, by uid. It changes and deletes nothing else.

use std::sync::Arc;

use brownout_base::Error;
use brownout_project::access::ClusterAccess;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::admin::Admin;
use super::client::{ApiError, Client, Patch};
use super::removal::{self, Entry, Patience};
use super::run_id::{RUN_LABEL, RunId, creator};
use crate::Fields;

/// Its clones share their entries.
#[derive(Clone)]
pub struct Ledger {
    client: Client,
    cluster: Cluster,
}

#[derive(Clone)]
enum Cluster {
    /// All in it is Brownout's, so no entries are needed.
    Throwaway(Admin),
    Borrowed(Arc<Book>),
}

struct Book {
    access: ClusterAccess,
    run: RunId,
    entries: Mutex<Vec<Entry>>,
}

impl Ledger {
    /// An empty one, for a user's cluster. It refuses a cluster that the user has not named.
    pub async fn open(access: &ClusterAccess) -> Result<Self, Error> {
        access.check_writable()?;
        let book = Book { access: access.clone(), run: RunId::new()?, entries: Mutex::default() };
        Ok(Self { client: Client::new(access).await?, cluster: Cluster::Borrowed(Arc::new(book)) })
    }

    pub fn of_throwaway(admin: Admin) -> Self {
        Self { client: Client::clone(&admin), cluster: Cluster::Throwaway(admin) }
    }

    /// Replaces the context's namespace, if one is given.
    pub fn in_namespace(self, namespace: Option<&str>) -> Self {
        let client = self.client.in_namespace(namespace);
        match self.cluster {
            Cluster::Throwaway(_) => Self::of_throwaway(Admin::of_local_cluster(client)),
            cluster => Self { client, cluster },
        }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The value of [`RUN_LABEL`] on what it creates. A throwaway cluster has none.
    pub fn run_id(&self) -> Option<&str> {
        match &self.cluster {
            Cluster::Throwaway(_) => None,
            Cluster::Borrowed(book) => Some(&book.run.id),
        }
    }

    /// Fails with [`ApiError::NotOurs`] if someone else's object has this one's name.
    pub async fn check_name(&self, object: &Value) -> Result<(), ApiError> {
        let Cluster::Borrowed(book) = &self.cluster else { return Ok(()) };
        match self.client.path_of(object).await {
            Err(ApiError::UnknownKind { .. }) => Ok(()),
            path => book.own(&self.client, &path?).await.map(drop),
        }
    }

    /// Gives the object as it is stored. One that this ledger has created already stays as it is.
    pub async fn create(&self, object: &Value) -> Result<Value, ApiError> {
        let book = match &self.cluster {
            Cluster::Throwaway(admin) => return admin.apply(object).await,
            Cluster::Borrowed(book) => book,
        };
        match book.own(&self.client, &self.client.path_of(object).await?).await? {
            Some(existing) => Ok(existing),
            None => book.post(&self.client, object).await,
        }
    }

    /// Server-side apply, which creates what is missing.
    pub async fn apply(&self, object: &Value) -> Result<Value, ApiError> {
        let book = match &self.cluster {
            Cluster::Throwaway(admin) => return admin.apply(object).await,
            Cluster::Borrowed(book) => book,
        };
        let Some(existing) = book.own(&self.client, &self.client.path_of(object).await?).await?
        else {
            return book.post(&self.client, object).await;
        };
        let mut object = book.labelled(object);
        object["metadata"]["uid"] = existing.uid().into();
        self.client.unguarded_apply(&object).await
    }

    pub async fn patch(&self, path: &str, how: Patch, patch: &Value) -> Result<Value, ApiError> {
        let book = match &self.cluster {
            Cluster::Throwaway(admin) => return admin.patch(path, how, patch).await,
            Cluster::Borrowed(book) => book,
        };
        let gone = || ApiError::Refused { code: 404, message: format!("{path} is gone") };
        let existing = book.own(&self.client, path).await?.ok_or_else(gone)?;
        let mut patch = patch.clone();
        match &mut patch {
            Value::Array(operations) => operations
                .insert(0, json!({"op": "test", "path": "/metadata/uid", "value": existing.uid()})),
            fields => fields["metadata"]["uid"] = existing.uid().into(),
        }
        self.client.unguarded_patch(path, how, &patch).await
    }

    /// What is gone already is no error.
    pub async fn delete(&self, path: &str) -> Result<(), ApiError> {
        let book = match &self.cluster {
            Cluster::Throwaway(admin) => return admin.delete(path, None).await,
            Cluster::Borrowed(book) => book,
        };
        match book.own(&self.client, path).await? {
            Some(existing) => self.client.delete_exactly(path, existing.uid(), "Background").await,
            None => Ok(()),
        }
    }

    /// Deletes all that it has created, and waits until that is gone. The error names what is left.
    pub async fn remove_all(&self, patience: &Patience<'_>) -> Result<(), Error> {
        let Cluster::Borrowed(book) = &self.cluster else { return Ok(()) };
        let mut entries = book.entries.lock().await;
        let left = removal::remove(&self.client, &entries, patience).await;
        entries.retain(|_| !left.is_empty());
        removal::check_gone(&left, &book.access)
    }
}

impl Book {
    /// What is at `path`, if anything. It is an error if that is not in this book.
    async fn own(&self, client: &Client, path: &str) -> Result<Option<Value>, ApiError> {
        let Some(object) = client.get(path).await? else { return Ok(None) };
        if self.entries.lock().await.iter().any(|entry| entry.path == path && entry.is(&object)) {
            return Ok(Some(object));
        }
        Err(ApiError::NotOurs(match creator(&object) {
            Some(_) => format!("{} (an earlier run's; see `brownout cleanup`)", object.title()),
            None => object.title(),
        }))
    }

    fn labelled(&self, object: &Value) -> Value {
        let mut object = object.clone();
        if let Some(metadata) = object["metadata"].as_object_mut() {
            // A manifest that was exported from a cluster speaks of another object there.
            metadata
                .retain(|key, _| !["uid", "resourceVersion", "managedFields"].contains(&&**key));
            // Labels that are no map are left for the server to refuse.
            let labels = metadata.entry("labels").or_insert(Value::Null);
            if labels.is_null() || labels.is_object() {
                labels[RUN_LABEL] = self.run.id.as_str().into();
            }
        }
        object
    }

    /// In a task of its own: a create that was cut short could arrive after the removal has looked.
    async fn post(self: &Arc<Self>, client: &Client, object: &Value) -> Result<Value, ApiError> {
        let (book, client, object) = (self.clone(), client.clone(), self.labelled(object));
        let collection = client.collection_of(&object).await?;
        let posting = tokio::spawn(async move {
            let mut entries = book.entries.lock().await;
            let created = client.unguarded_post(collection.path(), &object).await;
            let path = collection.object(object.name());
            match &created {
                Ok(created) => entries.push(Entry::of(path, created)),
                Err(error) if error.is_passing() => {
                    entries.push(Entry::in_doubt(path, &book.run.id))
                }
                Err(_) => {}
            }
            created
        });
        posting.await.map_err(|error| ApiError::Unanswered(error.to_string()))?
    }
}
