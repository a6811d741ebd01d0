//! The ConfigMaps and Secrets that the operator's pod needs, and that its manifests leave to someone else.

use std::collections::BTreeMap;

use brownout_cluster::Fields;
use serde_json::{Map, Value, json};

use super::{Install, Workload};
use crate::part::Part;
use crate::survey::has_word;

const PLACEHOLDER: &str = "placeholder";

/// The keys that are read, by kind and name.
type Needs<'a> = BTreeMap<(&'static str, &'a str), Vec<&'a str>>;

pub(super) fn for_pod(install: &Install) -> Option<Part> {
    let workload = install.workload.as_ref()?;
    let mut needs = needs_of(workload);
    needs.retain(|(kind, name), _| !install.objects().any(|it| supplies(it, kind, name)));
    needs.remove(&("ConfigMap", "kube-root-ca.crt"));
    let stopgap = |(&(kind, name), keys): (&(&str, &str), &Vec<&str>)| {
        let mut metadata = json!({"name": name});
        if !workload.object.namespace().is_empty() {
            metadata["namespace"] = workload.object.namespace().into();
        }
        let is_pair = keys.iter().all(|key| matches!(*key, "tls.crt" | "tls.key" | "ca.crt"));
        if kind == "Secret" && is_pair && has_word(name, &["tls", "cert", "certs", "certificate"]) {
            // `as` issues what a Certificate asks for.
            let issuer = json!({"name": PLACEHOLDER});
            let spec = json!({"secretName": name, "dnsNames": ["localhost"], "issuerRef": issuer});
            return json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": metadata, "spec": spec});
        }
        let data = Map::from_iter(keys.iter().map(|key| (key.to_string(), PLACEHOLDER.into())));
        let field = if kind == "Secret" { "stringData" } else { "data" };
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: data})
    };
    let about =
        "The pod needs these, and the manifests do not make them. Their contents are made up.";
    (!needs.is_empty()).then(|| Part::made("stopgaps", about, needs.iter().map(stopgap).collect()))
}

fn supplies(object: &Value, kind: &str, name: &str) -> bool {
    let mut annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let is_issued = object.kind() == "Certificate" && object.text("/spec/secretName") == name
        || annotations.any(|(key, it)| key.ends_with("/serving-cert-secret-name") && it == name);
    (object.kind(), object.name()) == (kind, name) || kind == "Secret" && is_issued
}

fn needs_of(workload: &Workload) -> Needs<'_> {
    let container = &workload.container;
    let mounts = container.items("/volumeMounts").iter();
    let volumes = mounts.map(|mount| workload.pod().named("/volumes", mount.text("/name")));
    let volumes = volumes.flat_map(|it| std::iter::once(it).chain(it.items("/projected/sources")));
    let variables = container.items("/env").iter().map(|variable| &variable["valueFrom"]);
    let fields = [
        ("ConfigMap", ["configMap", "configMapRef", "configMapKeyRef"]),
        ("Secret", ["secret", "secretRef", "secretKeyRef"]),
    ];
    let mut needs = Needs::new();
    for source in volumes.chain(variables).chain(container.items("/envFrom")) {
        for (kind, fields) in fields {
            let references = fields.iter().filter_map(|field| source.get(field));
            for reference in references.filter(|it| it["optional"] != true) {
                let name = reference["secretName"].as_str().unwrap_or(reference.text("/name"));
                let keyed = reference.items("/items").iter().chain([reference]);
                let keys = keyed.filter_map(|it| it["key"].as_str());
                needs.entry((kind, name)).or_default().extend(keys);
            }
        }
    }
    needs
}
