//! Targets as users write them: after `--target`, or in a config file.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use brownout_base::Error;
use brownout_profiles::{Mistake, Protocol, suggest};
use serde::Deserialize;

use super::{EndpointPlan, Pem, TargetPlan, TlsSettings};

const KEYS: [&str; 13] = [
    "name",
    "listen",
    "upstream",
    "protocol",
    "cert",
    "key",
    "client-ca",
    "upstream-ca",
    "upstream-cert",
    "upstream-key",
    "upstream-name",
    "upstream-tls",
    "lend-to",
];

/// One endpoint of a target.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct TargetSpec {
    name: String,
    upstream: String,
    listen: Option<String>,
    #[schemars(with = "Option<String>", extend("enum" = Protocol::ALL))]
    protocol: Option<Protocol>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
    client_ca: Option<PathBuf>,
    upstream_ca: Option<PathBuf>,
    upstream_cert: Option<PathBuf>,
    upstream_key: Option<PathBuf>,
    upstream_name: Option<String>,
    #[serde(default)]
    upstream_tls: bool,
    #[serde(default)]
    lend_to: Vec<String>,
    /// Where it was written, for errors.
    #[serde(skip)]
    place: String,
    /// What relative paths start from.
    #[serde(skip)]
    folder: PathBuf,
}

impl FromStr for TargetSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = "write it like name=etcd,upstream=127.0.0.1:2379,protocol=etcd";
        let mut spec = Self::default();
        let mut seen = Vec::new();
        for pair in text.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (key, value) = pair
                .split_once('=')
                .filter(|(_, value)| !value.is_empty())
                .ok_or_else(|| format!("`{pair}` is not KEY=VALUE; {EXAMPLE}"))?;
            if seen.contains(&key) && key != "lend-to" {
                return Err(format!(
                    "`{key}` is repeated; give each endpoint its own --target, with the same name"
                ));
            }
            seen.push(key);
            spec.set(key, value)?;
        }
        match ["name", "upstream"].into_iter().find(|key| !seen.contains(key)) {
            Some(key) => Err(format!("`{key}` is missing; {EXAMPLE}")),
            None => Ok(Self { place: format!("--target name={}", spec.name), ..spec }),
        }
    }
}

impl TargetSpec {
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "name" => self.name = value.into(),
            "upstream" => self.upstream = value.into(),
            "listen" => self.listen = Some(value.into()),
            "protocol" => {
                let names: Vec<_> = Protocol::ALL.iter().map(|protocol| protocol.name()).collect();
                let found = Protocol::ALL.iter().find(|protocol| protocol.name() == value);
                self.protocol = Some(*found.ok_or_else(|| {
                    format!("unknown protocol `{value}`; {}", suggest(value, &names))
                })?);
            }
            "cert" => self.cert = Some(value.into()),
            "key" => self.key = Some(value.into()),
            "client-ca" => self.client_ca = Some(value.into()),
            "upstream-ca" => self.upstream_ca = Some(value.into()),
            "upstream-cert" => self.upstream_cert = Some(value.into()),
            "upstream-key" => self.upstream_key = Some(value.into()),
            "upstream-name" => self.upstream_name = Some(value.into()),
            "upstream-tls" => {
                self.upstream_tls = value
                    .parse()
                    .map_err(|_| format!("`upstream-tls` is `{value}`; write true or false"))?
            }
            "lend-to" => self.lend_to.push(value.into()),
            _ => return Err(format!("unknown key `{key}`; {}", suggest(key, &KEYS))),
        }
        Ok(())
    }

    /// For one from a file: what errors call it, and what its relative paths start from.
    pub fn written_at(self, place: String, folder: &Path) -> Self {
        Self { place, folder: folder.to_owned(), ..self }
    }

    /// Reads the files that `specs` name, and makes one target of those that share a name.
    pub fn plan_all(specs: &[Self]) -> Result<Vec<TargetPlan>, Error> {
        let mut plans: Vec<TargetPlan> = Vec::new();
        for spec in specs {
            let earlier = plans.iter().position(|plan| plan.name == spec.name);
            let index = match earlier {
                Some(index) => index,
                None => {
                    plans.push(TargetPlan::new(
                        &spec.name,
                        spec.protocol.unwrap_or_default(),
                        &spec.place,
                    )?);
                    plans.len() - 1
                }
            };
            let plan = &mut plans[index];
            if spec.protocol.is_some_and(|protocol| protocol != plan.protocol) {
                let cause = format!(
                    "{}: the target's first endpoint has the protocol `{}`",
                    spec.place, plan.protocol
                );
                return Err(Error::invalid(
                    cause,
                    "give all endpoints of a target the same protocol",
                ));
            }
            let tls = spec.read_tls()?;
            plan.add(
                EndpointPlan::new(
                    plan.protocol,
                    spec.listen.as_deref(),
                    &spec.upstream,
                    &tls,
                    &spec.place,
                )?,
                &tls,
            )?;
        }
        Ok(plans)
    }

    pub fn names_files(&self) -> bool {
        [
            &self.cert,
            &self.key,
            &self.client_ca,
            &self.upstream_ca,
            &self.upstream_cert,
            &self.upstream_key,
        ]
        .iter()
        .any(|path| path.is_some())
    }

    fn read_tls(&self) -> Result<TlsSettings, Error> {
        let read = |key: &str, path: &Option<PathBuf>| {
            path.as_ref()
                .map(|path| {
                    Pem::read(
                        format!("{}: {key}={}", self.place, path.display()),
                        &self.folder.join(path),
                    )
                })
                .transpose()
        };
        Ok(TlsSettings {
            cert: read("cert", &self.cert)?,
            key: read("key", &self.key)?,
            client_ca: read("client-ca", &self.client_ca)?,
            upstream_ca: read("upstream-ca", &self.upstream_ca)?,
            upstream_cert: read("upstream-cert", &self.upstream_cert)?,
            upstream_key: read("upstream-key", &self.upstream_key)?,
            upstream_name: self.upstream_name.clone(),
            upstream_tls: self.upstream_tls,
            lend_to: self.lend_to.clone(),
        })
    }
}

/// An address to listen on. It takes no names but `localhost`, so that it is plain who can connect.
pub fn parse_listen(text: &str) -> Result<SocketAddr, Mistake> {
    let on_loopback = text
        .strip_prefix("localhost:")
        .and_then(|port| port.parse::<u16>().ok())
        .map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or(text.parse().ok()).ok_or_else(|| {
        Mistake::new(
            format!("`{text}` is not an address to listen on"),
            "write it like 127.0.0.1:0 or [::1]:8443",
        )
    })
}
