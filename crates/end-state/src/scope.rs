//! Which objects are compared, and under what names.

use std::borrow::Cow;

use brownout_cluster::Collection;
use brownout_journal::{Difference, MARK};
use serde_json::Value;

/// By default, all objects as they are, which suits a cluster that each run finds empty.
#[derive(Clone, Debug, Default)]
pub struct Scope(Option<Shared>);

/// Others use the cluster too, and earlier runs have left things in it.
#[derive(Clone, Debug)]
struct Shared {
    mark: String,
    /// An object counts if it has one of these anywhere in it.
    signs: Vec<String>,
}

impl Scope {
    /// Only what mentions the work, whose names have `mark` in them in this run.
    pub fn of_marked(mark: &str) -> Self {
        Self(Some(Shared { mark: mark.into(), signs: vec![mark.into()] }))
    }

    /// From now on, what mentions this counts too.
    pub(super) fn widen(&mut self, sign: &str) {
        if let Some(shared) = self.0.as_mut().filter(|_| !sign.is_empty()) {
            shared.signs.push(sign.into());
        }
    }

    /// What this run has in place of [`MARK`].
    pub fn mark(&self) -> &str {
        self.0.as_ref().map_or(MARK, |shared| &shared.mark)
    }

    /// With this run's mark in place of [`MARK`].
    pub fn marked(&self, value: &Value) -> Value {
        replaced(&value.to_string(), MARK, self.mark())
    }

    /// With [`MARK`] in place of this run's.
    pub fn unmarked(&self, value: &Value) -> Value {
        replaced(&value.to_string(), self.mark(), MARK)
    }

    /// With the name that the object has in this run.
    pub fn shown(&self, difference: &Difference) -> Difference {
        Difference { object: difference.object.replace(MARK, self.mark()), ..difference.clone() }
    }

    /// Where a collection is in this run, since a namespace may be named after the work.
    pub(super) fn located(&self, collection: &Collection) -> Collection {
        collection.replace(MARK, self.mark())
    }

    /// The object as it is compared, if it counts.
    pub(super) fn view<'a>(&self, object: &'a Value) -> Option<Cow<'a, Value>> {
        let Some(Shared { mark, signs }) = &self.0 else { return Some(Cow::Borrowed(object)) };
        let text = object.to_string();
        let counts = signs.iter().any(|sign| text.contains(sign));
        counts.then(|| Cow::Owned(replaced(&text, mark, MARK)))
    }
}

/// Marks are parts of names, so they need no escaping.
fn replaced(json: &str, from: &str, to: &str) -> Value {
    serde_json::from_str(&json.replace(from, to)).unwrap_or_default()
}

#[test]
fn on_a_shared_cluster_only_what_mentions_the_work_counts() {
    use serde_json::json;
    let mut scope = Scope::of_marked("new1234");
    scope.widen("uid-of-sample");
    let seen = |object: Value| scope.view(&object).map(Cow::into_owned);
    assert_eq!(seen(json!({"name": "a-new1234-0"})), Some(json!({"name": "a-newwork-0"})));
    assert!(seen(json!({"owner": "uid-of-sample"})).is_some());
    assert_eq!(seen(json!({"name": "a-new9999-0"})), None);
}
