//! One context of a kubeconfig, as a kubeconfig of its own.

use brownout_base::Error;

use super::file::{self, User};
use super::{Entry, Kubeconfig, Selection};

impl Kubeconfig {
    /// The name of the context that is wanted, or else of the current one.
    pub fn context_name(&self, wanted: Option<&str>) -> Result<&str, Error> {
        Ok(&self.context(wanted)?.item.name)
    }

    /// JSON that names no other context, and whose paths hold wherever it is put.
    pub fn narrowed_to(&self, name: &str) -> Result<String, Error> {
        let Selection { context, cluster: entry, user } = self.select(Some(name))?;
        let mut cluster = entry.item.cluster.clone();
        entry.anchor("certificate-authority", &mut cluster.certificate_authority)?;
        let user = user.as_ref().map(Entry::anchored_user).transpose()?;
        Ok(file::render(name, &context.context, &cluster, user.as_ref()))
    }
}

impl Entry<'_> {
    fn anchored_user(&self) -> Result<User, Error> {
        let mut user = self.item.user.clone();
        self.anchor("client-certificate", &mut user.client_certificate)?;
        self.anchor("client-key", &mut user.client_key)?;
        self.anchor("tokenFile", &mut user.token_file)?;
        if let Some(exec) = user.exec.as_mut().filter(|exec| exec.command.contains('/')) {
            self.anchor("exec", &mut exec.command)?;
        }
        Ok(user)
    }

    /// Makes a path absolute, if there is one.
    fn anchor(&self, key: &str, path: &mut String) -> Result<(), Error> {
        if !path.is_empty() {
            *path = self.resolve(key, path)?.display().to_string();
        }
        Ok(())
    }
}
