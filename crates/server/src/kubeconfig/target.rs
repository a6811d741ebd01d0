//! From a context to a target.
//!
//! Tokens stay with the clients and pass through. A client certificate stays with Brownout, and
//! the clients get one of Brownout's own that entitles them to it.

use std::net::SocketAddr;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_base::Error;
use brownout_profiles::{Address, Mistake, Protocol};
use brownout_proxy::tls::{
    Authority, Borrowers, Certificates, Identity, Loan, Origination, Termination, Trust,
};
use brownout_proxy::{HttpRoute, fetch, is_distrust};
use http::{Request, Uri};

use super::client::ClientConfig;
use super::exec::Plugin;
use super::file::User;
use super::{Entry, Kubeconfig};
use crate::TargetPlan;
use crate::targets::{EndpointPlan, Pem, TokenFile, identity};

const REACH_TIMEOUT: Duration = Duration::from_secs(10);

impl Kubeconfig {
    /// Runs the user's exec plugin, if there is one, but does not contact the cluster.
    pub async fn plan(
        &self,
        name: &str,
        context: Option<&str>,
        listen: Option<SocketAddr>,
    ) -> Result<TargetPlan, Error> {
        let context = self.context(context)?;
        let names = &context.item.context;
        let cluster =
            self.find("cluster", |file| &file.clusters, &names.cluster, Some(&context))?;
        let user = (!names.user.is_empty())
            .then(|| self.find("user", |file| &file.users, &names.user, Some(&context)))
            .transpose()?;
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
        let mut client = ClientConfig::new(
            context.item,
            &cluster.item.cluster,
            user,
            &endpoint.route.path_prefix,
        );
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
                .transpose()
                .map_err(Error::internal)?;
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
            endpoint.route.termination =
                Some(Termination::issued(authority, hosts.into()).map_err(Error::internal)?);
        }
        plan.endpoints = vec![endpoint];
        plan.client = Some(Box::new(|listen, token_file| client.render(listen, token_file)));
        Ok(plan)
    }
}

impl TargetPlan {
    /// A request of Brownout's own, as the kubeconfig's user.
    pub async fn get(
        &self,
        path: &str,
    ) -> Result<http::Response<bytes::Bytes>, Box<dyn std::error::Error + Send + Sync>> {
        let route = self.route().ok_or("the target has no endpoint")?;
        let mut request =
            Request::get(format!("{}{path}", route.path_prefix)).header("user-agent", "brownout");
        if !self.token.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.token.trim()));
        }
        fetch(route, request.body(bytes::Bytes::new())?).await
    }

    /// Fails unless the cluster answers, with a certificate that the kubeconfig trusts.
    pub async fn check_reachable(&self) -> Result<(), Error> {
        let Some(HttpRoute { authority, .. }) = self.route() else { return Ok(()) };
        let error = match tokio::time::timeout(REACH_TIMEOUT, self.get("/version")).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => error,
            Err(_) => format!("no answer in {} s", REACH_TIMEOUT.as_secs()).into(),
        };
        Err(match is_distrust(&*error) {
            true => Error::invalid(
                format!("the kubeconfig does not trust the cluster at {authority}: {error}"),
                "check `certificate-authority`, or set `tls-server-name` to a name on the server's certificate",
            ),
            false => Error::environment(
                format!("cannot reach the cluster at {authority}: {error}"),
                "start it, or choose another with --kubeconfig and --context",
            ),
        })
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
            .map_err(|text| self.parser_error("server", &text))?;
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
            .map_err(|text| self.parser_error("tls-server-name", &text))
    }

    /// The user as clients should have it, and the certificate that is kept from them.
    async fn credentials(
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

    /// Inline data wins over a path, as in client-go.
    fn pem(&self, key: &str, path: &str, data: &str) -> Result<Option<Pem>, Error> {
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

    fn parser_error(&self, key: &str, mistake: &Mistake) -> Error {
        self.error(key, &mistake.cause, &mistake.fix)
    }
}
