//! The kubeconfig that points clients at Brownout. It has one context, so no other cluster can be reached by mistake.

use std::net::SocketAddr;
use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_proxy::tls::PemPair;
use serde_json::{Value, json};

use super::file::{Cluster, Named, User};

pub(super) struct ClientConfig {
    context: Named,
    cluster: Value,
    user: User,
    path: String,
}

impl ClientConfig {
    pub(super) fn new(context: &Named, cluster: &Cluster, user: User, path: &str) -> Self {
        let cluster = json!({"server": "", "disable-compression": cluster.disable_compression, "extensions": cluster.extensions});
        Self { context: context.clone(), cluster, user, path: path.to_owned() }
    }

    pub(super) fn secure(&mut self, authority_pem: &str, pass: Option<PemPair>) {
        self.cluster["certificate-authority-data"] = BASE64_STANDARD.encode(authority_pem).into();
        if let Some(pass) = pass {
            self.user.client_certificate_data = BASE64_STANDARD.encode(pass.certificate);
            self.user.client_key_data = BASE64_STANDARD.encode(pass.key);
        }
    }

    /// In JSON, which every client reads as YAML, and in which no name can be mistaken for a number.
    pub fn render(mut self, listen: SocketAddr, token_file: Option<&Path>) -> String {
        if let Some(path) = token_file {
            self.user.token_file = path.display().to_string();
        }
        let scheme =
            if self.cluster.get("certificate-authority-data").is_some() { "https" } else { "http" };
        self.cluster["server"] = format!("{scheme}://{listen}{}", self.path).into();
        let Named { name, context, .. } = &self.context;
        let user_name = if context.user.is_empty() { "anonymous" } else { &context.user };
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": context.cluster, "cluster": without_blanks(self.cluster)}],
            "users": [{"name": user_name, "user": without_blanks(json!(self.user))}],
            "contexts": [{"name": name, "context": without_blanks(json!({"cluster": context.cluster, "user": user_name, "namespace": context.namespace}))}],
            "current-context": name,
        });
        format!("{config:#}\n")
    }
}

pub(super) fn without_blanks(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| ![Value::Null, json!(""), json!([]), json!({})].contains(value));
    }
    fields
}
