//! The container's variables and arguments, with their references filled in.

use std::collections::BTreeMap;

use serde_json::Value;

use super::container::{Container, Shortfall, Store};
use crate::Fields;

#[derive(Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    /// What follows the program in the container's `command` and `args`.
    pub arguments: Vec<String>,
    /// The values that came from Secrets.
    pub secrets: Vec<String>,
}

impl Container {
    pub async fn environment(&self) -> Result<Environment, Shortfall> {
        let mut environment = Environment::default();
        for source in self.spec().items("/envFrom") {
            for (key, store) in [("configMapRef", Store::ConfigMap), ("secretRef", Store::Secret)] {
                let Some(reference) = source.get(key) else { continue };
                for (name, value) in
                    self.read(store, reference.text("/name"), reference).await?.unwrap_or_default()
                {
                    environment.set(&format!("{}{name}", source.text("/prefix")), &value, store);
                }
            }
        }
        for variable in self.spec().items("/env") {
            let name = variable.text("/name");
            let source = &variable["valueFrom"];
            let stores = [("configMapKeyRef", Store::ConfigMap), ("secretKeyRef", Store::Secret)];
            match stores.into_iter().find_map(|(key, store)| Some((source.get(key)?, store))) {
                Some((reference, store)) => {
                    if let Some(value) = self.key_of(store, reference).await? {
                        environment.set(name, &value, store);
                    }
                }
                None if source.is_object() => {
                    _ = environment.variables.insert(name.into(), self.downward(source)?)
                }
                None => {
                    let value = expand(variable.text("/value"), &environment.variables);
                    environment.variables.insert(name.into(), value);
                }
            }
        }
        let words = self.spec().items("/command").iter().skip(1).chain(self.spec().items("/args"));
        environment.arguments = words
            .filter_map(Value::as_str)
            .map(|word| expand(word, &environment.variables))
            .collect();
        Ok(environment)
    }

    async fn key_of(&self, store: Store, reference: &Value) -> Result<Option<Vec<u8>>, Shortfall> {
        let name = reference.text("/name");
        let key = reference.text("/key");
        match self.read(store, name, reference).await?.and_then(|mut data| data.remove(key)) {
            None if reference["optional"] != true => Err(store.missing_key(name, key)),
            value => Ok(value),
        }
    }
}

impl Environment {
    fn set(&mut self, name: &str, value: &[u8], store: Store) {
        let value = String::from_utf8_lossy(value).into_owned();
        self.secrets.extend((store == Store::Secret).then(|| value.clone()));
        self.variables.insert(name.into(), value);
    }
}

/// `$(NAME)` stays as it is where there is no such variable, and `$$` is `$`.
fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
        let (value, after) = reference
            .and_then(|(name, after)| Some((variables.get(name)?.as_str(), after)))
            .unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
        expanded.extend([before, value]);
        rest = after;
    }
    expanded + rest
}

#[test]
fn references_are_expanded_as_by_a_kubelet() {
    let variables = BTreeMap::from([("A".to_owned(), "$(A)!".to_owned())]);
    assert_eq!(expand("x=$(A) $$(A) $(B) $A $(", &variables), "x=$(A)! $(A) $(B) $A $(");
}
