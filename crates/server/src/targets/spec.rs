//! Targets as users write them: after `--target`, or in a config file.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use brownout_base::Error;
use brownout_dns::Records;
use brownout_profiles::{Address, Host, Protocol, suggest};
use serde::Deserialize;

use super::plan::{TargetPlan, usual_nameserver};
use super::tls::{Pem, TlsSettings};
use crate::settings::{on_one_line, protocol};

const KEYS: [&str; 15] = [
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
    "record",
    "nameserver",
];

/// One endpoint of a target.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct TargetSpec {
    name: String,
    upstream: Option<String>,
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
    /// On `dns`, in place of `upstream`: the addresses of each name.
    #[serde(default)]
    records: BTreeMap<String, Vec<IpAddr>>,
    /// On `dns`: its address in the subject's private network.
    nameserver: Option<IpAddr>,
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
            if seen.contains(&key) && !["lend-to", "record"].contains(&key) {
                return Err(format!(
                    "`{key}` is repeated; give each endpoint its own --target, with the same name"
                ));
            }
            seen.push(key);
            spec.set(key, value)?;
        }
        seen.extend(seen.contains(&"record").then_some("upstream"));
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
            "upstream" => self.upstream = Some(value.into()),
            "listen" => self.listen = Some(value.into()),
            "protocol" => self.protocol = Some(protocol(value).map_err(on_one_line)?),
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
            "record" => {
                let record = value.split_once('=').and_then(|(name, ip)| Some((name, ip.parse().ok()?)));
                let (name, ip) = record.ok_or_else(|| {
                    format!("`record` is `{value}`; write it like record=etcd-0.test=127.0.0.1")
                })?;
                self.records.entry(name.into()).or_default().push(ip);
            }
            "nameserver" => {
                self.nameserver = Some(value.parse().map_err(|_| {
                    format!("`nameserver` is `{value}`; write an IP address with no zone or port, like fe80::1")
                })?)
            }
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
            let plan = match plans.iter().position(|plan| plan.name == spec.name) {
                Some(earlier) => &mut plans[earlier],
                None => {
                    let protocol = spec.protocol.unwrap_or_default();
                    plans.push_mut(TargetPlan::new(&spec.name, protocol, &spec.place)?)
                }
            };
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
            spec.add_to(plan)?;
        }
        Ok(plans)
    }

    fn add_to(&self, plan: &mut TargetPlan) -> Result<(), Error> {
        let wrong = |cause: &str, fix| Err(Error::invalid(format!("{}: {cause}", self.place), fix));
        if plan.protocol != Protocol::Dns && (self.nameserver.is_some() || !self.records.is_empty())
        {
            return wrong(
                "only a `dns` target has records or a `nameserver`",
                "set `protocol` to dns",
            );
        }
        let ip = self.nameserver.unwrap_or(usual_nameserver(plan.endpoints.len()));
        if ip.is_unspecified() || ip.is_multicast() || plan.nameserver_addresses().contains(&ip) {
            return wrong(
                &format!("{ip} cannot be its address"),
                "give each endpoint a `nameserver` of its own, such as fe80::1",
            );
        }
        let mut records = Records::default();
        for (name, addresses) in &self.records {
            if !matches!(name.parse(), Ok(Address { host: Host::Name(_), port: None, .. })) {
                return wrong(
                    &format!("the record `{name}` is not a host name"),
                    "write it like etcd-0.test",
                );
            }
            records.add(name, addresses);
        }
        let upstream = match (&self.upstream, self.records.is_empty()) {
            (Some(upstream), true) => upstream.clone(),
            // Rules know it by this address.
            (None, false) => ip.to_string(),
            (None, true) => {
                return wrong("`upstream` is missing", "give one, or on `dns` give `records`");
            }
            (Some(_), false) => {
                return wrong("it has both `upstream` and records", "leave one of them out");
            }
        };
        let tls = self.read_tls()?;
        let endpoint = plan.add_endpoint(self.listen.as_deref(), &upstream, &tls, &self.place)?;
        endpoint.records = self.upstream.is_none().then_some(records);
        endpoint.nameserver = self.nameserver;
        Ok(())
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
