//! Does for webhooks what the manifests expect of cert-manager, or of OpenShift's service CA.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_proxy::tls::Authority;
use serde_json::{Value, json};

use super::own::client_configs;
use crate::Fields;

const INJECT_FROM: [&str; 3] = [
    "cert-manager.io/inject-ca-from",
    "service.beta.openshift.io/inject-cabundle",
    "service.alpha.openshift.io/inject-cabundle",
];
const SERVING_SECRET: [&str; 2] = [
    "service.beta.openshift.io/serving-cert-secret-name",
    "service.alpha.openshift.io/serving-cert-secret-name",
];
const INJECT_TRUSTED: &str = "config.openshift.io/inject-trusted-cabundle";

/// The Secret that OpenShift would issue for a Service.
pub(crate) fn serving_secret(service: &Value) -> Option<&str> {
    SERVING_SECRET.iter().find_map(|key| service["metadata"]["annotations"][key].as_str())
}

/// Whether an object asks to be given some authority's certificate.
pub(crate) fn wants_authority(object: &Value) -> bool {
    INJECT_FROM.iter().any(|key| object["metadata"]["annotations"][key].is_string())
        || object["metadata"]["labels"][INJECT_TRUSTED] == "true"
}

/// Injects the authority where `objects` ask for it, and gives the Secrets that they expect.
pub(crate) fn issue_certificates<'a>(
    objects: impl Iterator<Item = &'a mut Value>,
    default_namespace: &str,
) -> Result<Vec<Value>, String> {
    let authority = Authority::new("Brownout's webhooks")?;
    let bundle = BASE64_STANDARD.encode(authority.certificate_pem());
    let mut secrets = Vec::new();
    for object in objects {
        let namespace =
            if object.namespace().is_empty() { default_namespace } else { object.namespace() };
        if let Some((name, hosts)) = wanted_certificate(object, namespace) {
            let pair = authority.issue_server(&hosts)?;
            secrets.push(json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name, "namespace": namespace},
                "type": "kubernetes.io/tls",
                "data": {
                    "ca.crt": bundle,
                    "tls.crt": BASE64_STANDARD.encode(pair.certificate),
                    "tls.key": BASE64_STANDARD.encode(pair.key),
                },
            }));
        }
        if !wants_authority(object) {
            continue;
        }
        client_configs(object).for_each(|config| config["caBundle"] = bundle.as_str().into());
        if object.kind() == "ConfigMap" && object.get("data").is_none_or(Value::is_object) {
            let is_for_trust = object["metadata"]["labels"][INJECT_TRUSTED] == "true";
            let key = if is_for_trust { "ca-bundle.crt" } else { "service-ca.crt" };
            object["data"][key] = authority.certificate_pem().into();
        }
    }
    Ok(secrets)
}

/// The Secret's name, and the hosts.
fn wanted_certificate<'a>(object: &'a Value, namespace: &str) -> Option<(&'a str, Vec<String>)> {
    match (object.group(), object.kind()) {
        ("cert-manager.io", "Certificate") => {
            let hosts =
                object.items("/spec/dnsNames").iter().chain(object.items("/spec/ipAddresses"));
            let hosts = hosts.filter_map(Value::as_str).map(String::from).collect();
            Some((object["spec"]["secretName"].as_str()?, hosts))
        }
        ("", "Service") => {
            let host = format!("{}.{namespace}.svc", object.name());
            Some((serving_secret(object)?, vec![format!("{host}.cluster.local"), host]))
        }
        _ => None,
    }
}

#[test]
fn openshift_serves_both_spellings_and_fills_config_maps() {
    let object = |kind: &str, annotation: &str| json!({"kind": kind, "metadata": {"name": "a", "annotations": {annotation: "true"}}});
    let mut objects = [
        object("Service", SERVING_SECRET[0]),
        object("Service", SERVING_SECRET[1]),
        object("ConfigMap", "service.beta.openshift.io/inject-cabundle"),
    ];
    let secrets = issue_certificates(objects.iter_mut(), "ns").unwrap();
    assert_eq!(Vec::from_iter(secrets.iter().map(Fields::title)), ["Secret ns/true"; 2]);
    assert_eq!(
        secrets[1]["data"]["ca.crt"],
        BASE64_STANDARD.encode(objects[2].text("/data/service-ca.crt"))
    );
}
