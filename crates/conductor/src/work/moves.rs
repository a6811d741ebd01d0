//! The things that Brownout does to give work. They name copies by [`MARK`], so that any run can repeat them.

use std::collections::BTreeSet;

use brownout_cluster::{ApiError, Fields, Ledger, Patch};
use brownout_end_state::Scope;
use brownout_journal::{Deed, MARK};
use serde_json::{Value, json};

/// Operators make longer names from it, and many names end at 63 characters or sooner.
const STEM_LENGTH: usize = 16;

#[derive(Clone)]
pub(super) enum Move {
    /// One of the user's own objects.
    Place(Value),
    Create(Copy),
    Change {
        object: Value,
        patch: Value,
    },
    Delete(Value),
    /// Removes what the subject has made.
    Undo(Value),
}

#[derive(Clone)]
pub(super) struct Copy {
    pub object: Value,
    pub model: Value,
}

impl Move {
    pub fn object(&self) -> &Value {
        match self {
            Self::Create(Copy { object, .. }) | Self::Change { object, .. } => object,
            Self::Place(object) | Self::Delete(object) | Self::Undo(object) => object,
        }
    }

    pub fn deed(&self) -> Deed {
        match self {
            Self::Place(_) | Self::Create(_) => Deed::Created,
            Self::Change { .. } => Deed::Changed,
            Self::Delete(_) => Deed::Deleted,
            Self::Undo(_) => Deed::Undone,
        }
    }

    /// For people.
    pub fn describe(&self, scope: &Scope) -> String {
        let object = scope.marked(self.object());
        let title = format!("{} {}", object.kind(), object.name());
        match self {
            Self::Place(_) => title,
            Self::Create(Copy { model, .. }) => format!("{title}, a copy of {}", model.name()),
            Self::Change { .. } => format!("a change to {title}"),
            Self::Delete(_) => format!("the deletion of {title}"),
            Self::Undo(_) => format!("the removal of {title}"),
        }
    }

    /// Gives the object as it is stored, if it is new.
    pub async fn make(&self, ledger: &Ledger, scope: &Scope) -> Result<Option<Value>, ApiError> {
        let object = scope.marked(self.object());
        let path = ledger.client().path_of(&object).await?;
        match self {
            Self::Place(own) => ledger.create(own).await.map(Some),
            Self::Create(Copy { model, .. }) => {
                // A copy may name the same thing outside the cluster, and take it along when it goes.
                ledger.check_name(model).await?;
                ledger.create(&object).await.map(Some)
            }
            Self::Change { patch, .. } => {
                ledger.patch(&path, Patch::Merge, &scope.marked(patch)).await.map(|_| None)
            }
            Self::Delete(_) | Self::Undo(_) => ledger.delete(&path).await.map(|()| None),
        }
    }
}

impl Copy {
    /// `outputs` are the names of what the subject made for the model. Two objects that name one would fight over it.
    pub fn of(model: &Value, number: u32, outputs: &BTreeSet<String>) -> Self {
        let tag = format!("{MARK}{}", char::from_digit(number % 36, 36).unwrap_or_default());
        let mut object = model.clone();
        let given = &model["metadata"];
        object["metadata"] = json!({"name": tagged(model.name(), &tag)});
        for key in
            ["namespace", "labels", "annotations"].into_iter().filter(|key| !given[key].is_null())
        {
            object["metadata"][key] = given[key].clone();
        }
        object.as_object_mut().map(|fields| fields.remove("status"));
        if let Some(spec) = object.get_mut("spec") {
            rename_outputs(spec, outputs, &tag);
        }
        Self { object, model: model.clone() }
    }
}

/// What only the names of a copy, and of the things made for it, have in them.
pub(super) fn tag_of(object: &Value) -> Option<&str> {
    object.name().rfind(MARK).map(|start| &object.name()[start..])
}

fn tagged(name: &str, tag: &str) -> String {
    let stem: String = name.chars().take(STEM_LENGTH).collect();
    format!("{}-{tag}", stem.trim_end_matches(['.', '-']))
}

fn rename_outputs(value: &mut Value, outputs: &BTreeSet<String>, tag: &str) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                match value.as_str().filter(|name| outputs.contains(*name)) {
                    // A plain `name` is more often that of a container or a port.
                    Some(name) if key.ends_with("Name") => *value = tagged(name, tag).into(),
                    _ => rename_outputs(value, outputs, tag),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|it| rename_outputs(it, outputs, tag)),
        _ => {}
    }
}

#[test]
fn a_copy_names_an_output_of_its_own() {
    let model =
        json!({"metadata": {"name": "a"}, "spec": {"secretName": "tls", "issuerName": "ca"}});
    let copy = Copy::of(&model, 1, &["tls".to_owned()].into()).object;
    assert_eq!(copy["spec"], json!({"secretName": "tls-newwork1", "issuerName": "ca"}));
    assert_eq!((copy.name(), tag_of(&copy)), ("a-newwork1", Some("newwork1")));
}
