//! A live copy of some collections, kept by watches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use brownout_cluster::{ApiError, Change, Client, Collection, Fields, WATCH_PAUSE};
use brownout_journal::{MARK, Revision};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream, SelectAll};
use serde_json::Value;

use super::admission::that_may_be_missing;
use super::baseline::Schemas;
use super::revisions;
use super::schema::{Schema, Size};
use super::{Entry, Place, Scope, ServiceContents, Snapshot, StageState};

/// What cannot be listed, such as a review, is never stored.
const NOT_LISTABLE: u16 = 405;
/// A new CRD is served a second or so before its schema is published.
const PUBLISHED_WITHIN: Duration = Duration::from_secs(10);

pub struct Mirror {
    client: Client,
    snapshot: Snapshot,
    changes: SelectAll<BoxStream<'static, (Collection, Update)>>,
    followed: BTreeSet<Collection>,
    schemas: Schemas,
    /// By the path of their API version.
    documents: BTreeMap<String, Arc<Value>>,
    /// The uids of the objects that were there at the last mark.
    marked: BTreeSet<String>,
    deleted: BTreeSet<Place>,
    revisions: Option<Vec<Revision>>,
    /// Each with its latest reading.
    services: Vec<(Arc<dyn ServiceContents>, Option<Reading>)>,
}

type Reading = Arc<[Entry]>;

enum Update {
    List(Value),
    Change(Change),
}

/// From `list` on. A watch starts at its list's version, or a deletion between the two would go unseen.
fn updates(client: Client, collection: Collection, list: &Value) -> BoxStream<'static, Update> {
    let after = |client: &Client, collection: &Collection, list: &Value| {
        client.watch_once(collection, list.text("/metadata/resourceVersion")).map(Update::Change)
    };
    let first = after(&client, &collection, list);
    let later =
        stream::repeat((client, collection)).filter_map(move |(client, collection)| async move {
            tokio::time::sleep(WATCH_PAUSE).await;
            let list = client.get(collection.path()).await.ok()?.unwrap_or_default();
            let changes = after(&client, &collection, &list);
            Some(stream::iter([Update::List(list)]).chain(changes))
        });
    first.chain(later.flatten()).boxed()
}

impl Mirror {
    pub fn new(client: Client) -> Self {
        Self::within(client, Scope::default())
    }

    pub fn within(client: Client, scope: Scope) -> Self {
        Self {
            client,
            snapshot: Snapshot { scope, ..Snapshot::default() },
            changes: SelectAll::new(),
            followed: BTreeSet::new(),
            schemas: Schemas::new(),
            documents: BTreeMap::new(),
            marked: BTreeSet::new(),
            deleted: BTreeSet::new(),
            revisions: None,
            services: Vec::new(),
        }
    }

    pub fn with_services(self, services: &[Arc<dyn ServiceContents>]) -> Self {
        Self { services: services.iter().map(|it| (it.clone(), None)).collect(), ..self }
    }

    /// No watch tells of them. Returns whether one has changed.
    pub async fn read_services(&mut self) -> bool {
        let mut is_news = false;
        for (service, known) in &mut self.services {
            let latest = service.read().await;
            if known.replace(latest.clone()).is_none_or(|known| !Arc::ptr_eq(&known, &latest)) {
                is_news |= self.snapshot.set_entries(&service.collection(), &latest);
            }
        }
        is_news
    }

    /// Those that the API server has.
    fn listed(&self) -> Vec<Collection> {
        self.snapshot.collections.keys().filter(|it| it.service().is_none()).cloned().collect()
    }

    pub fn scope(&self) -> &Scope {
        &self.snapshot.scope
    }

    /// From now on, what mentions `sign` is within the scope too.
    pub fn widen_scope(&mut self, sign: &str) {
        self.snapshot.scope.widen(sign);
    }

    /// Whether it follows, or has tried to follow, some collection of `PLURAL.GROUP`.
    pub fn follows(&self, resource: &str) -> bool {
        self.followed.iter().any(|collection| collection.resource() == resource)
    }

    /// Returns whether it is new.
    pub async fn follow(&mut self, collection: &Collection) -> Result<bool, ApiError> {
        let located = self.scope().located(collection);
        let collection = &collection.replace(self.scope().mark(), MARK);
        if collection.service().is_some() || !self.followed.insert(collection.clone()) {
            return Ok(false);
        }
        let list = match self.client.get(located.path()).await {
            Err(error) if error.code() == Some(NOT_LISTABLE) => return Ok(false),
            list => list?.unwrap_or_default(),
        };
        self.snapshot.set(collection, &list);
        let source = collection.clone();
        let updates = updates(self.client.clone(), located, &list);
        self.changes.push(updates.map(move |update| (source.clone(), update)).boxed());
        Ok(true)
    }

    /// Lists everything again, since a watch can lag or break unnoticed.
    pub async fn refresh(&mut self) -> Result<(), ApiError> {
        for collection in self.listed() {
            let list = self.client.get(self.scope().located(&collection).path()).await?;
            self.replace(&collection, &list.unwrap_or_default());
        }
        Ok(())
    }

    /// Waits until the copy has changed. Cancelling it loses nothing.
    pub async fn changed(&mut self) {
        while let Some((collection, update)) = self.changes.next().await {
            if let Update::Change(change) = &update {
                self.note_revision(&collection, change);
            }
            let is_news = match update {
                Update::List(list) => self.replace(&collection, &list),
                Update::Change(Change::Present(object)) => self.snapshot.put(&collection, &object),
                Update::Change(Change::Deleted(object)) => self.remove(&collection, object.uid()),
            };
            if is_news {
                return;
            }
        }
        std::future::pending().await
    }

    fn note_revision(&mut self, collection: &Collection, change: &Change) {
        let (Change::Present(object) | Change::Deleted(object)) = change;
        let Some((kept, earlier)) =
            self.revisions.as_mut().zip(self.snapshot.original(collection, object.uid()))
        else {
            return;
        };
        kept.extend(match change {
            Change::Present(_) => revisions::between(&collection.resource(), earlier, object),
            Change::Deleted(_) => revisions::last(&collection.resource(), earlier, object.kind()),
        });
    }

    /// Those since the last call. None are kept before the first.
    pub fn take_revisions(&mut self) -> Vec<Revision> {
        self.revisions.replace(Vec::new()).unwrap_or_default()
    }

    /// By `PLURAL.GROUP`, as far as [`Mirror::state`] has learned them.
    pub fn kinds(&self) -> impl Iterator<Item = (String, String)> {
        let known = self.schemas.iter().filter(|(_, (_, kind))| !kind.is_empty());
        known.map(|(collection, (_, kind))| (collection.resource(), kind.clone()))
    }

    /// Returns whether it is news.
    fn replace(&mut self, collection: &Collection, list: &Value) -> bool {
        let items = list.items("/items");
        let listed: BTreeSet<_> = items.iter().map(|object| object.uid()).collect();
        let known = self.snapshot.collections.get(collection).into_iter().flat_map(BTreeMap::keys);
        let mut is_news = false;
        for uid in Vec::from_iter(known.filter(|uid| !listed.contains(uid.as_str())).cloned()) {
            is_news |= self.remove(collection, &uid);
        }
        for object in items {
            is_news |= self.snapshot.put(collection, object);
        }
        is_news
    }

    fn remove(&mut self, collection: &Collection, uid: &str) -> bool {
        let objects = self.snapshot.collections.get_mut(collection);
        let Some(object) = objects.and_then(|objects| objects.remove(uid)) else { return false };
        if self.marked.contains(uid) {
            let resource = collection.resource();
            self.deleted.insert(Place { resource, object: object.name, path: String::new() });
        }
        true
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// From now on, [`Mirror::deleted`] is about the objects that are there now.
    pub fn mark(&mut self) {
        self.marked =
            self.snapshot.collections.values().flat_map(BTreeMap::keys).cloned().collect();
        self.deleted.clear();
    }

    pub fn deleted(&self) -> &BTreeSet<Place> {
        &self.deleted
    }

    /// The copy, with each list's keys as the server declares them.
    pub async fn state(&mut self) -> Result<StageState, ApiError> {
        for collection in self.listed() {
            if !self.schemas.contains_key(&collection) {
                let list = self.client.get(&format!("{}?limit=1", collection.path())).await?;
                let kind = kind_of_items(&list.unwrap_or_default());
                let document = self.document(&collection, &kind).await?;
                self.schemas.insert(collection, (document, kind));
            }
        }
        Ok(StageState::with_schemas(&self.snapshot, &self.schemas))
    }

    /// A server that publishes none gives an empty one.
    async fn document(
        &mut self,
        collection: &Collection,
        kind: &str,
    ) -> Result<Arc<Value>, ApiError> {
        let api = collection.api_path();
        let will_do = |it: &Value| kind.is_empty() || Schema::of_kind(it, kind).is_published();
        if let Some(known) = self.documents.get(&api).filter(|known| will_do(known)) {
            return Ok(known.clone());
        }
        let deadline = Instant::now() + PUBLISHED_WITHIN;
        loop {
            let document = self.client.get(&format!("/openapi/v3{api}")).await?.unwrap_or_default();
            if will_do(&document) || Instant::now() > deadline {
                let document = Arc::new(document);
                self.documents.insert(api, document.clone());
                return Ok(document);
            }
            tokio::time::sleep(WATCH_PAUSE).await;
        }
    }

    /// Those that some object has. A resource that is not a custom one has none.
    pub async fn optional_fields(
        &mut self,
        collection: &Collection,
    ) -> Result<BTreeSet<String>, ApiError> {
        let resource = collection.resource();
        if !resource.contains('.')
            || self.client.get(&definitions().object(&resource)).await?.is_none()
        {
            return Ok(BTreeSet::new());
        }
        let list = self.client.get(collection.path()).await?.unwrap_or_default();
        let kind = kind_of_items(&list);
        let document = self.document(collection, &kind).await?;
        let schema = Schema::of_kind(&document, &kind);
        let mut asked = BTreeSet::new();
        let mut optional = BTreeSet::new();
        for object in list.items("/items") {
            let fields = &schema.optional_fields(object) - &asked;
            if !fields.is_empty() {
                asked.extend(fields.iter().cloned());
                optional.extend(that_may_be_missing(&self.client, object, fields).await?);
            }
        }
        Ok(optional)
    }

    /// Of an object as the server has it, with its defaults.
    pub async fn sizes(&mut self, object: &Value) -> Result<Vec<Size>, ApiError> {
        let collection = self.client.collection_of(object).await?;
        let document = self.document(&collection, object.kind()).await?;
        let scaled = self.scaled_field(&collection).await;
        Ok(Schema::of_kind(&document, object.kind()).sizes(object, scaled.as_deref()))
    }

    /// The JSON Pointer that a custom resource's scale subresource sets, if Brownout may read that.
    async fn scaled_field(&self, collection: &Collection) -> Option<String> {
        let definition =
            self.client.get(&definitions().object(&collection.resource())).await.ok()??;
        let version = definition.named("/spec/versions", collection.api_path().rsplit('/').next()?);
        Some(version.pointer("/subresources/scale/specReplicasPath")?.as_str()?.replace('.', "/"))
    }
}

fn definitions() -> Collection {
    Collection::new("apiextensions.k8s.io/v1", "customresourcedefinitions", "")
}

fn kind_of_items(list: &Value) -> String {
    list.kind().strip_suffix("List").unwrap_or_default().into()
}
