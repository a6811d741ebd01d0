//! Does for webhooks what the manifests expect of cert-manager, or of OpenShift's service CA.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_proxy::tls::Authority;
use serde_json::{Value, json};

use super::webhooks::client_configs;
use crate::Fields;

const INJECT_FROM: [&str; 2] =
    ["cert-manager.io/inject-ca-from", "service.beta.openshift.io/inject-cabundle"];
const SERVING_SECRET: &str = "service.beta.openshift.io/serving-cert-secret-name";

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
        if INJECT_FROM.iter().any(|key| object["metadata"]["annotations"][key].is_string()) {
            client_configs(object).for_each(|config| config["caBundle"] = bundle.as_str().into());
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
            let name = object["metadata"]["annotations"][SERVING_SECRET].as_str()?;
            Some((name, vec![format!("{}.{namespace}.svc", object.name())]))
        }
        _ => None,
    }
}
