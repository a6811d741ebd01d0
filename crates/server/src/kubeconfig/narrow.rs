//! One context of a kubeconfig, as a kubeconfig of its own.

use brownout_base::Error;
use serde_json::json;

use super::client::without_blanks;
use super::{Entry, Kubeconfig};

impl Kubeconfig {
    /// The name of the context that is wanted, or else of the current one.
    pub fn context_name(&self, wanted: Option<&str>) -> Result<&str, Error> {
        Ok(&self.context(wanted)?.item.name)
    }

    /// JSON that names no other context, and whose paths hold wherever it is put.
    pub fn narrowed_to(&self, name: &str) -> Result<String, Error> {
        let context = self.context(Some(name))?;
        let names = &context.item.context;
        let entry = self.find("cluster", |file| &file.clusters, &names.cluster, Some(&context))?;
        let mut cluster = entry.item.cluster.clone();
        entry.anchor("certificate-authority", &mut cluster.certificate_authority)?;

        let mut users = Vec::new();
        if !names.user.is_empty() {
            let entry = self.find("user", |file| &file.users, &names.user, Some(&context))?;
            let mut user = entry.item.user.clone();
            entry.anchor("client-certificate", &mut user.client_certificate)?;
            entry.anchor("client-key", &mut user.client_key)?;
            entry.anchor("tokenFile", &mut user.token_file)?;
            if let Some(exec) = user.exec.as_mut().filter(|exec| exec.command.contains('/')) {
                entry.anchor("exec", &mut exec.command)?;
            }
            users.push(json!({"name": names.user, "user": without_blanks(json!(user))}));
        }
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": names.cluster, "cluster": without_blanks(json!(cluster))}],
            "users": users,
            "contexts": [{"name": name, "context": without_blanks(json!(names))}],
            "current-context": name,
        });
        Ok(format!("{config:#}\n"))
    }
}

impl Entry<'_> {
    /// Makes a path absolute, if there is one.
    fn anchor(&self, key: &str, path: &mut String) -> Result<(), Error> {
        if !path.is_empty() {
            *path = self.resolve(key, path)?.display().to_string();
        }
        Ok(())
    }
}
