//! The parts of a kubeconfig that Brownout reads or hands on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct File {
    pub clusters: Vec<Named>,
    pub users: Vec<Named>,
    pub contexts: Vec<Named>,
    pub current_context: String,
}

/// An item of any of the three lists.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    pub name: String,
    pub cluster: Cluster,
    pub user: User,
    pub context: Context,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Cluster {
    pub server: String,
    pub tls_server_name: String,
    pub insecure_skip_tls_verify: Option<bool>,
    pub certificate_authority: String,
    pub certificate_authority_data: String,
    pub proxy_url: String,
    pub disable_compression: Option<bool>,
    pub extensions: Vec<Value>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Context {
    pub cluster: String,
    pub user: String,
    pub namespace: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct User {
    pub client_certificate: String,
    pub client_certificate_data: String,
    pub client_key: String,
    pub client_key_data: String,
    pub token: String,
    #[serde(rename = "tokenFile")]
    pub token_file: String,
    pub username: String,
    pub password: String,
    pub r#as: String,
    pub as_uid: String,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct AuthProvider {
    pub name: String,
    pub config: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Exec {
    pub api_version: String,
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub install_hint: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub interactive_mode: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provide_cluster_info: Option<bool>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Variable {
    pub name: String,
    pub value: String,
}

/// A kubeconfig of one context, in JSON. Every client reads that as YAML, and no name in it can be mistaken for a number.
pub(super) fn render(
    name: &str,
    context: &Context,
    cluster: &Cluster,
    user: Option<&User>,
) -> String {
    let user = user.map(|user| json!({"name": context.user, "user": without_blanks(user)}));
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": context.cluster, "cluster": without_blanks(cluster)}],
        "users": user.as_slice(),
        "contexts": [{"name": name, "context": without_blanks(context)}],
        "current-context": name,
    });
    format!("{config:#}\n")
}

fn without_blanks(entry: &impl Serialize) -> Value {
    let mut fields = json!(entry);
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| ![Value::Null, json!(""), json!([]), json!({})].contains(value));
    }
    fields
}
