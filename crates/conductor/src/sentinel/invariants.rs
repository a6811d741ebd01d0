//! Evaluates the expression of an `always` after each write.
//!
//! Two watches deliver in no common order. So an event only tells of a version, and every resource is read as it was then.

use std::collections::BTreeMap;
use std::rc::Rc;

use brownout_cluster::{Change, Client, Collection, Fields};
use brownout_journal::Sighting;
use brownout_profiles::Invariant;
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use serde_json::Value;

struct Evaluator<'a> {
    client: &'a Client,
    expectation: usize,
    invariant: &'a Invariant,
    collections: BTreeMap<String, Collection>,
}

pub(super) async fn watch<'a>(
    client: &'a Client,
    expectation: usize,
    invariant: &'a Invariant,
) -> LocalBoxStream<'a, Sighting> {
    let mut evaluator = Evaluator { client, expectation, invariant, collections: BTreeMap::new() };
    let start = match evaluator.begin().await {
        Ok(version) => version,
        Err(reason) => {
            return stream::iter([Sighting::Unevaluated { expectation, reason }]).boxed_local();
        }
    };
    let writes = evaluator.collections.values().map(|collection| {
        // The API server ends a watch after half an hour at the soonest, and a write could then go unseen.
        client.watch_once(collection, &start).map(Some).chain(stream::iter([None]))
    });
    let (writes, evaluator) = (stream::select_all(writes), Rc::new(evaluator));
    let first = evaluator.at(&start, None).await;
    let later = writes.then(move |change| {
        let evaluator = evaluator.clone();
        async move {
            let (deed, object) = match &change {
                Some(Change::Present(object)) => ("a write to", object),
                Some(Change::Deleted(object)) => ("the deletion of", object),
                None => {
                    return Sighting::Unevaluated {
                        expectation,
                        reason: "Brownout's own watch has ended".into(),
                    };
                }
            };
            evaluator
                .at(
                    object.text("/metadata/resourceVersion"),
                    Some(format!("{deed} {}", object.title())),
                )
                .await
        }
    });
    stream::iter([first]).chain(later).boxed_local()
}

impl Evaluator<'_> {
    /// Finds the resources, and gives the cluster's present version.
    async fn begin(&mut self) -> Result<String, String> {
        for name in self.invariant.names() {
            let found =
                self.client.collection_named(&name).await.map_err(|error| error.to_string())?;
            self.collections.extend(found.map(|collection| (name, collection)));
        }
        let any = self
            .collections
            .values()
            .next()
            .ok_or("it names no resource of the cluster; use a plural such as `configmaps`")?;
        Ok(self.list(any, "limit=1").await?.text("/metadata/resourceVersion").into())
    }

    async fn list(&self, collection: &Collection, query: &str) -> Result<Value, String> {
        let list = self.client.get(&format!("{}?{query}", collection.path())).await;
        Ok(list.map_err(|error| error.to_string())?.unwrap_or_default())
    }

    async fn at(&self, version: &str, write: Option<String>) -> Sighting {
        let holds = async {
            let (mut objects, exact) =
                (BTreeMap::new(), format!("resourceVersionMatch=Exact&resourceVersion={version}"));
            for (name, collection) in &self.collections {
                objects.insert(
                    name.clone(),
                    self.list(collection, &exact).await?.items("/items").into(),
                );
            }
            // An error may quote the value that it is about.
            let hides = |why| {
                if objects.contains_key("secrets") {
                    "it fails on the objects that are there".into()
                } else {
                    why
                }
            };
            self.invariant.holds(&objects).map_err(hides)
        };
        let expectation = self.expectation;
        match holds.await {
            Ok(holds) => Sighting::Evaluated { expectation, write, holds },
            Err(reason) => {
                Sighting::Unevaluated { expectation, reason: reason.chars().take(300).collect() }
            }
        }
    }
}
