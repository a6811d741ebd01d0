//! One piece of new work, and what counts as acting on it.

use brownout_cluster::{ApiError, Fields, Ledger, Patch};
use brownout_journal::Call;
use serde_json::{Value, json};

/// Operators make longer names from it, and many names end at 63 characters or sooner.
const STEM_LENGTH: usize = 16;
const SIZES: [&str; 3] = ["replicas", "size", "count"];

/// A way to give work, which can be repeated in a fresh cluster.
#[derive(Clone)]
pub(super) enum Recipe {
    /// Of this object, under another name.
    Copy(Value),
    /// Of what the subject made with this call.
    Removal { path: String, call: Box<Call> },
    /// To this object.
    Change(Value),
}

pub(super) struct NewWork {
    pub recipe: Recipe,
    /// For people.
    pub what: String,
    /// What only the names of the objects concerned have in them.
    mark: String,
    /// The object that a copy is, that was removed, or that a change is to.
    object: Value,
}

impl NewWork {
    pub fn new(recipe: Recipe) -> Self {
        let title = |object: &Value| format!("{} {}", object.kind(), object.name());
        let (what, mark, object) = match &recipe {
            Recipe::Copy(model) => {
                let mark: String =
                    "new".chars().chain((0..4).map(|_| fastrand::digit(36))).collect();
                let copy = copy_of(model, &mark);
                (format!("{}, a copy of {}", title(&copy), model.name()), mark, copy)
            }
            Recipe::Removal { call, .. } => {
                let name = call.name.clone().unwrap_or_default();
                (
                    format!(
                        "the removal of {} {name}",
                        call.resource.as_deref().unwrap_or_default()
                    ),
                    name,
                    Value::Null,
                )
            }
            Recipe::Change(original) => (
                format!("a change to {}", title(original)),
                original.name().into(),
                original.clone(),
            ),
        };
        Self { recipe, what, mark, object }
    }

    pub async fn give(&mut self, ledger: &Ledger) -> Result<(), ApiError> {
        let client = ledger.client();
        match &self.recipe {
            Recipe::Copy(model) => {
                // A copy may name the same thing outside the cluster, and take it along when it goes.
                ledger.check_name(model).await?;
                self.object = ledger.create(&self.object).await?;
                Ok(())
            }
            Recipe::Removal { path, .. } => {
                self.object = client.get(path).await?.unwrap_or_default();
                ledger.delete(path).await
            }
            Recipe::Change(original) => {
                let path = client.path_of(original).await?;
                self.object = client.get(&path).await?.unwrap_or_default();
                change(ledger, &path, &self.object).await
            }
        }
    }

    /// Puts back what a removal took, so that making it again is not taken for a reaction to later work.
    pub async fn take_back(mut self, ledger: &Ledger) -> Result<(), ApiError> {
        let Some(metadata) = self.object["metadata"].as_object_mut() else { return Ok(()) };
        metadata.retain(|key, _| !matches!(&**key, "uid" | "resourceVersion" | "managedFields"));
        if ledger.client().get(&ledger.client().path_of(&self.object).await?).await?.is_none() {
            ledger.create(&self.object).await?;
        }
        Ok(())
    }

    /// Whether a write is to the new work itself, or to something named after it.
    pub fn is_named_by(&self, call: &Call) -> bool {
        if let Recipe::Removal { call: made, .. } = &self.recipe {
            return (&call.resource, &call.namespace, &call.name)
                == (&made.resource, &made.namespace, &made.name)
                && call.verb.as_deref() != Some("delete");
        }
        [&call.name, &call.generate_name, &call.namespace]
            .into_iter()
            .flatten()
            .any(|name| name.contains(&self.mark))
    }

    /// Whether a write is one that no heartbeat made before: the same write to the original shows nothing.
    pub fn is_new_to(&self, call: &Call) -> bool {
        !matches!(self.recipe, Recipe::Change(_)) && self.is_named_by(call)
    }

    /// Whether what a write has left refers to the new work, as an owner, a label or an entry does.
    pub fn is_mentioned_in(&self, written: &str) -> bool {
        let uid = self.object.text("/metadata/uid");
        let is_there = !uid.is_empty() && !matches!(self.recipe, Recipe::Removal { .. });
        is_there && (written.contains(uid) || written.contains(&self.mark))
    }
}

fn copy_of(model: &Value, mark: &str) -> Value {
    let stem: String = model.name().chars().take(STEM_LENGTH).collect();
    let mut copy = model.clone();
    let given = &model["metadata"];
    copy["metadata"] = json!({"name": format!("{}-{mark}", stem.trim_end_matches(['.', '-']))});
    for key in
        ["namespace", "labels", "annotations"].into_iter().filter(|key| !given[key].is_null())
    {
        copy["metadata"][key] = given[key].clone();
    }
    copy.as_object_mut().map(|fields| fields.remove("status"));
    copy
}

/// Makes the first change that the server accepts.
async fn change(ledger: &Ledger, path: &str, object: &Value) -> Result<(), ApiError> {
    for patch in changes_to(object) {
        match ledger.patch(path, Patch::Merge, &patch).await {
            Err(error) if !error.is_passing() => {}
            done => return done.map(drop),
        }
    }
    let touch = json!({"metadata": {"annotations": {"brownout.example/changed": fastrand::u32(..).to_string()}}});
    ledger.patch(path, Patch::Merge, &touch).await.map(drop)
}

/// Merge patches that each change one value: sizes first, then other numbers, then text.
fn changes_to(object: &Value) -> Vec<Value> {
    fn within(key: &str, value: &Value) -> Vec<(u8, Value)> {
        let changed =
            match value {
                Value::Object(fields) => {
                    fields.iter().flat_map(|(key, value)| within(key, value)).collect()
                }
                Value::Number(number) => Vec::from_iter(number.as_i64().map(|number| {
                    (u8::from(!SIZES.contains(&key)), number.saturating_add(1).into())
                })),
                Value::String(text) => vec![(2, format!("{text}x").into())],
                _ => Vec::new(),
            };
        changed.into_iter().map(|(rank, value)| (rank, json!({key: value}))).collect()
    }
    let mut changes: Vec<_> =
        ["spec", "data"].iter().flat_map(|key| within(key, &object[key])).collect();
    changes.sort_by_key(|(rank, _)| *rank);
    changes.into_iter().map(|(_, patch)| patch).collect()
}

#[test]
fn sizes_are_changed_before_other_values() {
    let object = json!({"spec": {"image": "a", "port": 80, "pool": {"size": 2}, "on": true}});
    let expected = [
        json!({"spec": {"pool": {"size": 3}}}),
        json!({"spec": {"port": 81}}),
        json!({"spec": {"image": "ax"}}),
    ];
    assert_eq!(changes_to(&object), expected);
}
