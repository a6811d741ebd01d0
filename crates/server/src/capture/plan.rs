//! What `--capture` and `--pki` ask for.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use brownout_base::Error;
use brownout_profiles::{Certificates, Mistake, Protocol, TargetShape, is_valid_name, suggest};
use brownout_proxy::AuthoritySource;
use brownout_proxy::tls::{Identity, NodeAuthority};

use crate::targets::Pem;

/// A server's authority in kubeadm's layout, and what it speaks inside TLS.
type Termination = (&'static str, Protocol);

const DEFAULTS: [(&str, u16, Option<Termination>); 3] = [
    ("apiserver", 6443, Some(("ca", Protocol::Kubernetes))),
    ("etcd", 2379, Some(("etcd/ca", Protocol::Etcd))),
    ("dns", 53, None),
];
const MAX_PORTS: usize = 64;

pub struct CapturePlan {
    pub(super) targets: Vec<CapturedTarget>,
}

pub(super) struct CapturedTarget {
    pub name: String,
    pub protocol: Protocol,
    pub ports: Vec<u16>,
    pub authority: Option<AuthoritySource>,
    pub secrets: Vec<String>,
}

impl CapturePlan {
    /// Each item is `NAME=PORT[/PROTOCOL]`, the name of a default, or `defaults`.
    pub fn new(items: &[String], pki: Option<&Path>) -> Result<Self, Error> {
        let defaults = DEFAULTS.map(|(name, ..)| name);
        let mut plan = Self { targets: Vec::new() };
        for item in items
            .iter()
            .flat_map(|item| if item == "defaults" { defaults.to_vec() } else { vec![item.trim()] })
        {
            plan.add(item).map_err(|text| Error::in_setting(format!("--capture {item}"), &text))?;
        }
        pki.map_or(Ok(()), |folder| plan.terminate(folder)).map(|()| plan)
    }

    fn add(&mut self, item: &str) -> Result<(), Mistake> {
        let (name, port, protocol) = parse(item)?;
        let taken: Vec<_> = self.targets.iter().flat_map(|target| &target.ports).collect();
        if taken.contains(&&port) {
            return Err(Mistake::new(
                format!("port {port} is named twice"),
                "give each port one name",
            ));
        }
        if taken.len() == MAX_PORTS {
            return Err(Mistake::new(
                format!("that is over the limit of {MAX_PORTS} ports"),
                "capture fewer",
            ));
        }
        match self.targets.iter_mut().find(|target| target.name == name) {
            Some(target) if target.protocol != protocol => {
                let cause = format!("`{name}` has the protocol `{}`", target.protocol);
                return Err(Mistake::new(cause, "give all of its ports the same"));
            }
            Some(target) => target.ports.push(port),
            None => self.targets.push(CapturedTarget {
                name: name.into(),
                protocol,
                ports: vec![port],
                authority: None,
                secrets: Vec::new(),
            }),
        }
        Ok(())
    }

    /// A worker node has no authority's key, and one with an external etcd only the cluster's.
    fn terminate(&mut self, folder: &Path) -> Result<(), Error> {
        let is_unfilled = std::fs::read_dir(folder).map_or_else(
            |error| error.kind() == std::io::ErrorKind::NotFound,
            |mut it| it.next().is_none(),
        );
        if is_unfilled {
            tracing::info!(
                "{} has no authority yet, and is read when a server first answers",
                folder.display()
            );
        }
        for (name, _, tls) in DEFAULTS {
            let Some((target, (file, protocol))) =
                self.targets.iter_mut().find(|target| target.name == name).zip(tls)
            else {
                continue;
            };
            let stem = folder.join(file);
            let key = stem.with_extension("key");
            if !is_unfilled && key.try_exists().is_ok_and(|exists| !exists) {
                tracing::warn!(
                    "there is no {}, so the TLS of `{name}` passes through",
                    key.display()
                );
                continue;
            }
            let known = OnceLock::new();
            if !is_unfilled {
                let (authority, secrets) = read_authority(&stem)?;
                known.get_or_init(|| authority);
                target.secrets = secrets;
            }
            target.protocol = protocol;
            target.authority = Some(Arc::new(move || match known.get() {
                Some(authority) => Ok(authority.clone()),
                None => match read_authority(&stem) {
                    Ok((authority, _)) => Ok(known.get_or_init(|| authority).clone()),
                    Err(error) => Err(error.to_string().lines().next().unwrap_or_default().into()),
                },
            }));
        }
        if self.targets.iter().all(|target| target.authority.is_none()) {
            let cause = format!(
                "--pki {}: it has no authority's key for a captured target",
                folder.display()
            );
            return Err(Error::invalid(
                cause,
                "name a folder like /etc/kubernetes/pki, with ca.key for `apiserver` or etcd/ca.key for `etcd`",
            ));
        }
        Ok(())
    }

    pub fn shapes(&self) -> Vec<TargetShape> {
        self.targets.iter().map(CapturedTarget::shape).collect()
    }
}

impl CapturedTarget {
    pub fn shape(&self) -> TargetShape {
        let certificates =
            if self.authority.is_some() { Certificates::Given } else { Certificates::None };
        TargetShape {
            name: self.name.clone(),
            protocol: self.protocol,
            certificates,
            upstreams: Vec::new(),
            captured: true,
        }
    }
}

/// From STEM.crt and STEM.key. Gives the ways that its key is written, too.
fn read_authority(stem: &Path) -> Result<(Arc<NodeAuthority>, Vec<String>), Error> {
    let [certificate, key] = ["crt", "key"]
        .map(|extension| stem.with_extension(extension))
        .map(|path| Pem::read(format!("--pki {}", path.display()), &path));
    let chain = certificate?.certificates()?;
    let key = key?;
    let authority = Identity::new(chain, &key.bytes)
        .and_then(|identity| NodeAuthority::new(identity).map_err(Mistake::without_fix))
        .map_err(|text| Error::in_setting(&key.place, &text))?;
    Ok((authority, key.spellings().into()))
}

fn parse(item: &str) -> Result<(&str, u16, Protocol), Mistake> {
    let (name, value) =
        item.split_once('=').map_or((item, None), |(name, value)| (name, Some(value)));
    if !is_valid_name(name) {
        return Err(Mistake::new(
            format!("`{name}` cannot name a target"),
            "use at most 63 letters, digits, - and _",
        ));
    }
    let usual = if name == "dns" { Protocol::Dns } else { Protocol::Tcp };
    let Some(value) = value else {
        let known = DEFAULTS.iter().find(|(known, ..)| *known == name);
        return known
            .map(|(_, port, _)| (name, *port, usual))
            .ok_or_else(|| Mistake::new("it has no usual port", format!("write {name}=PORT")));
    };
    let (port, protocol) = value.split_once('/').unwrap_or((value, usual.name()));
    let port = port.parse().ok().filter(|port| *port != 0).ok_or_else(|| {
        Mistake::new(format!("`{port}` is not a port"), "give a number from 1 to 65535")
    })?;
    let names: Vec<_> = Protocol::ALL.iter().map(|known| known.name()).collect();
    let found = Protocol::ALL.iter().find(|known| known.name() == protocol);
    Ok((
        name,
        port,
        *found.ok_or_else(|| {
            Mistake::new(format!("unknown protocol `{protocol}`"), suggest(protocol, &names))
        })?,
    ))
}
