//! From a context to a target.

use std::net::SocketAddr;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_base::Error;
use brownout_profiles::{Address, Protocol};
use brownout_proxy::tls::{
    Authority, Borrowers, Certificates, Loan, Origination, Termination, Trust,
};
use http::Uri;

use super::client::ClientConfig;
use super::file::User;
use super::{Entry, Kubeconfig, Selection};
use crate::settings::fix_of;
use crate::targets::{EndpointPlan, Pem, TargetPlan};

impl Kubeconfig {
    /// Runs the user's exec plugin, if there is one, but does not contact the cluster.
    pub async fn plan(
        &self,
        name: &str,
        context: Option<&str>,
        listen: Option<SocketAddr>,
    ) -> Result<TargetPlan, Error> {
        let Selection { context, cluster, user } = self.select(context)?;
        let (mut endpoint, is_tls) = cluster.endpoint(listen)?;
        let authorities = cluster.pem(
            "certificate-authority",
            &cluster.item.cluster.certificate_authority,
            &cluster.item.cluster.certificate_authority_data,
        )?;
        let mut plan = TargetPlan::new(name, Protocol::Kubernetes, "the kubeconfig's target")?;
        let (user, identity) = match &user {
            Some(user) => user.credentials(&cluster, authorities.as_ref(), &mut plan).await?,
            None => (User::default(), None),
        };
        let mut client =
            ClientConfig::new(context, &cluster.item.cluster, user, &endpoint.route.path_prefix);
        if is_tls {
            let authority = Authority::new("Brownout").map_err(Error::internal)?;
            let pass = identity
                .as_ref()
                .map(|_| authority.issue_portable_client("brownout-caller", None))
                .transpose()
                .map_err(Error::internal)?;
            let holder = pass
                .as_ref()
                .map(|pass| Certificates::from_pem(pass.certificate.as_bytes()))
                .transpose()?;
            let loan = identity
                .zip(holder)
                .map(|(identity, holder)| Loan { identity, borrowers: Borrowers::Holder(holder) });
            plan.secrets.extend(
                pass.iter().flat_map(|pass| [pass.key.clone(), BASE64_STANDARD.encode(&pass.key)]),
            );
            client.secure(&authority.certificate_pem(), pass);
            endpoint.route.origination =
                Some(cluster.origination(&endpoint.address, authorities, loan)?);
            let hosts = [
                "localhost".into(),
                "127.0.0.1".into(),
                "::1".into(),
                endpoint.route.listen.ip().to_string(),
            ];
            let hosts = hosts.into_iter().chain(crate::APISERVER_NAMES.map(String::from));
            endpoint.route.termination = Some(Termination::issued(authority, hosts.collect())?);
        }
        plan.endpoints = vec![endpoint];
        plan.client = Some(Box::new(|listen, token_file| client.render(listen, token_file)));
        Ok(plan)
    }
}

impl Entry<'_> {
    fn endpoint(&self, listen: Option<SocketAddr>) -> Result<(EndpointPlan, bool), Error> {
        let cluster = &self.item.cluster;
        if !cluster.proxy_url.is_empty() {
            return Err(self.error(
                "proxy-url",
                "Brownout cannot reach a cluster through `proxy-url`",
                "forward a local port to it, and name that in `server`",
            ));
        }
        let not_a_url = || {
            self.error(
                "server",
                "`server` is not an http or https URL",
                "write it like https://127.0.0.1:6443",
            )
        };
        let with_scheme = if cluster.server.contains("://") {
            cluster.server.clone()
        } else {
            format!("https://{}", cluster.server)
        };
        let url: Uri = with_scheme.trim().parse().map_err(|_| not_a_url())?;
        let is_tls = match url.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(not_a_url()),
        };
        let mut address: Address = url
            .authority()
            .and_then(|authority| authority.as_str().replace("%25", "%").parse().ok())
            .ok_or_else(not_a_url)?;
        let has_port = address.port.is_some();
        address.port.get_or_insert(if is_tls { 443 } else { 80 });
        let mut endpoint = EndpointPlan::plain(listen, address)
            .map_err(|error| self.error("server", error.cause(), fix_of(&error)))?;
        endpoint.route.path_prefix = url.path().trim_end_matches('/').to_owned();
        if let Some(authority) = url.authority().filter(|_| !has_port) {
            endpoint.route.authority = authority.clone();
        }
        Ok((endpoint, is_tls))
    }

    fn origination(
        &self,
        address: &Address,
        authorities: Option<Pem>,
        loan: Option<Loan>,
    ) -> Result<Origination, Error> {
        let cluster = &self.item.cluster;
        let trust = match authorities {
            _ if cluster.insecure_skip_tls_verify == Some(true) => Trust::Anyone,
            Some(authorities) => Trust::Authorities(authorities.certificates()?),
            None => Trust::System,
        };
        let name = if cluster.tls_server_name.is_empty() {
            address.host.to_string()
        } else {
            cluster.tls_server_name.clone()
        };
        Origination::new(&name, trust, loan)
            .map_err(|error| self.error("tls-server-name", error.cause(), fix_of(&error)))
    }

    /// Inline data wins over a path, as in client-go.
    pub(super) fn pem(&self, key: &str, path: &str, data: &str) -> Result<Option<Pem>, Error> {
        if data.is_empty() {
            return (!path.is_empty())
                .then(|| Pem::read(self.place(key), &self.resolve(key, path)?))
                .transpose();
        }
        let key = format!("{key}-data");
        let not_base64 = |_| {
            self.error(
                &key,
                &format!("`{key}` is not base64"),
                "encode the whole PEM file, as `base64 -w0` does",
            )
        };
        let bytes = BASE64_STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map_err(not_base64)?;
        Ok(Some(Pem { place: self.place(&key), bytes }))
    }
}
