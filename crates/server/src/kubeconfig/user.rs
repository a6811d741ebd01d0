//! Divides a user's credentials between Brownout and the clients.
//!
//! Tokens stay with the clients and pass through. A client certificate stays with Brownout, and
//! the clients get one of Brownout's own that entitles them to it.

use brownout_base::Error;
use brownout_proxy::tls::Identity;

use super::Entry;
use super::exec::Plugin;
use super::file::User;
use crate::targets::{Pem, TargetPlan, TokenFile, identity};

impl Entry<'_> {
    /// The user as clients should have it, and the certificate that is kept from them.
    pub(super) async fn credentials(
        &self,
        cluster: &Entry<'_>,
        authorities: Option<&Pem>,
        plan: &mut TargetPlan,
    ) -> Result<(User, Option<Identity>), Error> {
        let mut user = self.item.user.clone();
        let take = std::mem::take::<String>;
        let certificate = self.pem(
            "client-certificate",
            &take(&mut user.client_certificate),
            &take(&mut user.client_certificate_data),
        )?;
        let key =
            self.pem("client-key", &take(&mut user.client_key), &take(&mut user.client_key_data))?;
        let mut identity = identity(
            &certificate,
            &key,
            &self.place("client-certificate"),
            "a client certificate and its key",
        )?;
        plan.secrets.extend(
            key.iter().flat_map(Pem::spellings).chain([user.token.clone(), user.password.clone()]),
        );
        plan.token.clone_from(&user.token);
        if !user.token_file.is_empty() {
            let path = self.resolve("tokenFile", &user.token_file)?;
            let token = Pem::read(self.place("tokenFile"), &path)?.spellings();
            plan.token.clone_from(&token[0]);
            plan.secrets.extend(token);
            plan.token_file = Some(TokenFile { original: path, folder: None });
        }
        let settings = user.auth_provider.iter().flat_map(|provider| &provider.config);
        plan.secrets.extend(
            settings
                .filter(|(key, _)| key.contains("token") || key.contains("secret"))
                .map(|(_, value)| value.clone()),
        );
        // client-go runs no plugin for a user who has a credential already.
        let has_password = !user.username.is_empty();
        if identity.is_some()
            || has_password
            || !user.token.is_empty()
            || !user.token_file.is_empty()
        {
            user.exec = None;
        }
        if let Some(exec) = &mut user.exec {
            let path = self.resolve("exec", &exec.command)?;
            if exec.command.contains('/') {
                exec.command = path.display().to_string();
            }
            let plugin =
                Plugin::new(exec.clone(), &cluster.item.cluster, authorities, self.place("exec"));
            let credential = plugin.run().await?;
            plan.secrets.extend(credential.secrets());
            plan.token.clone_from(&credential.token);
            if let Some(issued) = credential.identity(&plugin)? {
                user.token = credential.token.clone();
                user.exec = None;
                plan.renewal = Some(Box::pin(plugin.keep_fresh(credential, issued.clone())));
                identity = Some(issued);
            }
        }
        Ok((user, identity))
    }
}
