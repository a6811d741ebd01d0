//! Replaces `$name` and `${name}` with the values of `params`.

use std::collections::BTreeMap;

use crate::document::tree::{Node, Value};
use crate::document::{Document, DocumentError, Place};
use crate::suggest;

/// Left as written. Commands get params through their environment, so a value is never shell code.
const VERBATIM_KEYS: [&str; 4] = ["params", "description", "run", "command"];

/// Together, the uses of params may copy `budget` bytes.
pub(crate) fn substitute(
    document: &mut Document,
    overrides: &BTreeMap<String, String>,
    budget: usize,
) -> Result<(), DocumentError> {
    let mut root = document.root.clone();
    let params = declared(document, &mut root, overrides)?;
    Substitution { document, params, budget }.visit(&mut root)?;
    document.root = root;
    Ok(())
}

/// Applies the overrides to the `params` map, and returns its values.
fn declared(
    document: &Document,
    root: &mut Node,
    overrides: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, Node>, DocumentError> {
    let mut params = BTreeMap::new();
    if let Value::Map(entries) = &mut root.value
        && let Some((_, Node { value: Value::Map(defaults), .. })) =
            entries.iter_mut().find(|(key, _)| key.text() == Some("params"))
    {
        for (key, value) in defaults {
            let name = key.text().unwrap_or_default();
            if name.is_empty() || name_length(name) != name.len() {
                let hint =
                    "start it with a lower-case letter, and go on with letters, digits and _";
                return Err(document.error_on(key, format!("`{name}` cannot name a param"), hint));
            }
            value.place.origin = Some(format!("the param `{name}`").into());
            if let Some(text) = overrides.get(name) {
                value.value = overridden(value, text);
                value.place.origin = Some(format!("--set {name}={text}").into());
            }
            params.insert(name.to_owned(), value.clone());
        }
    }
    match overrides.keys().find(|name| !params.contains_key(*name)) {
        Some(name) => Err(document.error_at(
            "params",
            format!("--set {name}: the profile has no such param"),
            suggest(name, &params.keys().collect::<Vec<_>>()),
        )),
        None => Ok(params),
    }
}

/// A param whose default is a list takes `a,b` or `[a, b]`.
fn overridden(default: &Node, text: &str) -> Value {
    let scalar = |text: &str| Value::Scalar { text: text.to_owned(), plain: !text.is_empty() };
    if !matches!(default.value, Value::List(_)) {
        return scalar(text);
    }
    let items =
        text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text).split(',');
    Value::List(
        items
            .map(|item| Node { place: default.place.clone(), value: scalar(item.trim()) })
            .collect(),
    )
}

/// How much of the start of `text` is a param's name.
fn name_length(text: &str) -> usize {
    if !text.starts_with(|c: char| c.is_ascii_lowercase()) {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// Splits the text after a `$` into a name and the rest.
fn reference(text: &str) -> Option<(&str, &str)> {
    match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}'),
        None => Some(text.split_at(name_length(text))).filter(|(name, _)| !name.is_empty()),
    }
}

struct Substitution<'a> {
    document: &'a Document,
    params: BTreeMap<String, Node>,
    budget: usize,
}

impl Substitution<'_> {
    fn visit(&mut self, node: &mut Node) -> Result<(), DocumentError> {
        match &mut node.value {
            Value::List(items) => items.iter_mut().try_for_each(|item| self.visit(item)),
            Value::Map(entries) => entries
                .iter_mut()
                .filter(|(key, _)| !key.text().is_some_and(|key| VERBATIM_KEYS.contains(&key)))
                .try_for_each(|(_, value)| self.visit(value)),
            Value::Scalar { text, .. } if text.contains('$') => {
                *node = self.expand(node)?;
                Ok(())
            }
            Value::Scalar { .. } => Ok(()),
        }
    }

    fn expand(&mut self, node: &Node) -> Result<Node, DocumentError> {
        let mut rest = node.text().unwrap_or_default();
        if let Some((name, "")) = rest.strip_prefix('$').and_then(reference) {
            let param = self.look_up(name, node)?;
            return Ok(Node {
                place: Place { origin: param.place.origin, ..node.place },
                value: param.value,
            });
        }
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            text += before;
            let Some((name, after)) = reference(after) else {
                text.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let param = self.look_up(name, node)?;
            let in_text = || {
                self.document.error_on(
                    node,
                    format!("`${name}` is a list"),
                    "use it as a whole value",
                )
            };
            text += param.text().ok_or_else(in_text)?;
            rest = after;
        }
        Ok(Node {
            place: node.place.clone(),
            value: Value::Scalar { text: text + rest, plain: false },
        })
    }

    fn look_up(&mut self, name: &str, user: &Node) -> Result<Node, DocumentError> {
        let Some(param) = self.params.get(name) else {
            let known = suggest(name, &self.params.keys().collect::<Vec<_>>());
            let hint =
                format!("declare it under `params` ({known}), or write $$ for a dollar sign");
            return Err(self.document.error_on(user, format!("unknown param `${name}`"), hint));
        };
        let too_large = || {
            self.document.error_on(
                user,
                "params expand past the size limit",
                "use them fewer times",
            )
        };
        self.budget = self.budget.checked_sub(param.measure().0).ok_or_else(too_large)?;
        Ok(param.clone())
    }
}
