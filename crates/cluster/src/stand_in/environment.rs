//! The container's variables and arguments, with their references filled in.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::container::{Container, Shortfall, Store};
use crate::{Collection, Fields};

#[derive(Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    /// What follows the program in the container's `command` and `args`.
    pub arguments: Arguments,
    /// The values that came from Secrets.
    pub secrets: Vec<String>,
}

impl Container {
    /// `apiserver` takes the place of the Service `kubernetes`, and `program` that of the container's own.
    pub async fn environment(
        &self,
        apiserver: SocketAddr,
        program: &Path,
    ) -> Result<Environment, Shortfall> {
        let mut environment = Environment::default();
        if self.pod()["spec"]["enableServiceLinks"] != false {
            let services = Collection::new("v1", "services", self.namespace());
            let services = self.client.get(services.path()).await?.unwrap_or_default();
            environment
                .variables
                .extend(services.items("/items").iter().flat_map(service_variables));
        }
        let spec = json!({"clusterIP": apiserver.ip(), "ports": [{"name": "https", "protocol": "TCP", "port": apiserver.port()}]});
        let to_brownout =
            service_variables(&json!({"metadata": {"name": "kubernetes"}, "spec": spec}));
        environment.variables.extend(to_brownout.clone());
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
        // The container's own values for these would lead past Brownout.
        environment.variables.extend(to_brownout);
        let [command, args] = ["/command", "/args"].map(|list| {
            let words = self.spec().items(list).iter().filter_map(Value::as_str);
            Vec::from_iter(words.map(|word| expand(word, &environment.variables)))
        });
        environment.arguments = Arguments::find(&command, &args, program, &environment.variables);
        environment.variables.extend(environment.arguments.variables.clone());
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

/// What a kubelet tells a container of one Service.
fn service_variables(service: &Value) -> Vec<(String, String)> {
    let ip = service.text("/spec/clusterIP");
    if matches!(ip, "" | "None") {
        return Vec::new();
    }
    let mut variables = vec![("service-host".to_owned(), ip.to_owned())];
    for (index, entry) in service.items("/spec/ports").iter().enumerate() {
        let (port, protocol) = (entry["port"].to_string(), entry.text("/protocol").to_lowercase());
        let url = format!("{protocol}://{ip}:{port}");
        if index == 0 {
            variables.extend([("service-port".into(), port.clone()), ("port".into(), url.clone())]);
        }
        variables
            .extend(entry["name"].as_str().map(|it| (format!("service-port-{it}"), port.clone())));
        let link = [("", &*url), ("-proto", &protocol), ("-port", &port), ("-addr", ip)];
        variables.extend(link.map(|(end, it)| (format!("port-{port}-{protocol}{end}"), it.into())));
    }
    let name = |end: &str| format!("{}-{end}", service.name()).to_uppercase().replace('-', "_");
    variables.into_iter().map(|(end, value)| (name(&end), value)).collect()
}

/// `$(NAME)` stays as it is where there is no such variable, and `$$` is `$`.
pub(super) fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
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
