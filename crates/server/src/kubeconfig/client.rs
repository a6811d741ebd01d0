//! The kubeconfig that points clients at Brownout. It has one context, so no other cluster can be reached by mistake.

use std::net::SocketAddr;
use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_proxy::tls::PemPair;

use super::file::{self, Cluster, Named, User};

pub(super) struct ClientConfig {
    context: Named,
    cluster: Cluster,
    user: User,
    path: String,
}

impl ClientConfig {
    pub fn new(context: &Named, real: &Cluster, user: User, path: &str) -> Self {
        let cluster = Cluster {
            disable_compression: real.disable_compression,
            extensions: real.extensions.clone(),
            ..Cluster::default()
        };
        Self { context: context.clone(), cluster, user, path: path.to_owned() }
    }

    pub fn secure(&mut self, authority_pem: &str, pass: Option<PemPair>) {
        self.cluster.certificate_authority_data = BASE64_STANDARD.encode(authority_pem);
        if let Some(pass) = pass {
            self.user.client_certificate_data = BASE64_STANDARD.encode(pass.certificate);
            self.user.client_key_data = BASE64_STANDARD.encode(pass.key);
        }
    }

    pub fn render(mut self, listen: SocketAddr, token_file: Option<&Path>) -> String {
        if let Some(path) = token_file {
            self.user.token_file = path.display().to_string();
        }
        let is_plaintext = self.cluster.certificate_authority_data.is_empty();
        let scheme = if is_plaintext { "http" } else { "https" };
        self.cluster.server = format!("{scheme}://{listen}{}", self.path);
        let Named { name, mut context, .. } = self.context;
        if context.user.is_empty() {
            context.user = "anonymous".into();
        }
        file::render(&name, &context, &self.cluster, Some(&self.user))
    }
}
