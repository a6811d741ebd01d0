//! What `--capture` and `--pki` ask for.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use brownout_base::Error;
use brownout_profiles::{Certificates, Protocol, TargetShape};
use brownout_proxy::AuthoritySource;
use brownout_proxy::tls::{Identity, NodeAuthority};

use crate::settings::{self, at, target_name};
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
            plan.add(item).map_err(at(format!("--capture {item}")))?;
        }
        pki.map_or(Ok(()), |folder| plan.terminate(folder)).map(|()| plan)
    }

    fn add(&mut self, item: &str) -> Result<(), Error> {
        let (name, port, protocol) = parse(item)?;
        let taken: Vec<_> = self.targets.iter().flat_map(|target| &target.ports).collect();
        if taken.contains(&&port) {
            let cause = format!("port {port} is named twice");
            return Err(Error::invalid(cause, "give each port one name"));
        }
        if taken.len() == MAX_PORTS {
            let cause = format!("that is over the limit of {MAX_PORTS} ports");
            return Err(Error::invalid(cause, "capture fewer"));
        }
        match self.targets.iter_mut().find(|target| target.name == name) {
            Some(target) if target.protocol != protocol => {
                let cause = format!("`{name}` has the protocol `{}`", target.protocol);
                return Err(Error::invalid(cause, "give all of its ports the same"));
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
                None => read_authority(&stem).map(|(read, _)| known.get_or_init(|| read).clone()),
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
    let authority =
        Identity::new(chain, &key.bytes).and_then(NodeAuthority::new).map_err(at(&key.place))?;
    Ok((authority, key.spellings().into()))
}

fn parse(item: &str) -> Result<(&str, u16, Protocol), Error> {
    let (name, value) =
        item.split_once('=').map_or((item, None), |(name, value)| (name, Some(value)));
    let name = target_name(name)?;
    let usual = if name == "dns" { Protocol::Dns } else { Protocol::Tcp };
    let Some(value) = value else {
        let known = DEFAULTS.iter().find(|(known, ..)| *known == name);
        return known
            .map(|(_, port, _)| (name, *port, usual))
            .ok_or_else(|| Error::invalid("it has no usual port", format!("write {name}=PORT")));
    };
    let (port, protocol) = value.split_once('/').unwrap_or((value, usual.name()));
    let Ok(port @ 1..) = port.parse::<u16>() else {
        let cause = format!("`{port}` is not a port");
        return Err(Error::invalid(cause, "give a number from 1 to 65535"));
    };
    Ok((name, port, settings::protocol(protocol)?))
}

#[cfg(test)]
mod tests {
    use brownout_proxy::tls::{Authority, signing_key_pair};

    use super::*;

    fn plan(items: &str, pki: Option<&Path>) -> Result<CapturePlan, Error> {
        CapturePlan::new(&items.split(',').map(String::from).collect::<Vec<_>>(), pki)
    }

    fn summary(plan: &CapturePlan) -> Vec<String> {
        plan.targets
            .iter()
            .map(|it| format!("{} {:?} {}", it.name, it.ports, it.protocol))
            .collect()
    }

    fn write_authority(folder: &Path) {
        let (_, key) = signing_key_pair().unwrap();
        let authority = Authority::with_key("kubernetes", &key).unwrap();
        std::fs::write(folder.join("ca.crt"), authority.certificate_pem()).unwrap();
        std::fs::write(folder.join("ca.key"), key).unwrap();
    }

    #[test]
    fn ports_of_one_name_are_one_target() {
        assert_eq!(
            summary(&plan("defaults,etcd=2380,web=80/http", None).unwrap()),
            ["apiserver [6443] tcp", "etcd [2379, 2380] tcp", "dns [53] dns", "web [80] http"]
        );
    }

    #[test]
    fn a_wrong_item_is_named() {
        for (items, cause) in [
            ("web", "--capture web: it has no usual port"),
            ("web=0", "--capture web=0: `0` is not a port"),
            ("web=80/htp", "--capture web=80/htp: unknown protocol `htp`"),
            ("dns,web=53", "--capture web=53: port 53 is named twice"),
            ("etcd,etcd=1/http", "--capture etcd=1/http: `etcd` has the protocol `tcp`"),
        ] {
            assert_eq!(plan(items, None).err().unwrap().cause(), cause);
        }
    }

    #[test]
    fn tls_ends_only_where_the_folder_has_the_key() {
        let folder = tempfile::tempdir().unwrap();
        write_authority(folder.path());
        assert_eq!(
            summary(&plan("apiserver,etcd", Some(folder.path())).unwrap()),
            ["apiserver [6443] kubernetes", "etcd [2379] tcp"]
        );
        let error = plan("etcd", Some(folder.path())).err().unwrap();
        assert!(error.cause().ends_with("no authority's key for a captured target"), "{error}");
    }

    #[test]
    fn an_empty_folder_is_read_once_it_has_been_filled() {
        let folder = tempfile::tempdir().unwrap();
        let plan = plan("apiserver", Some(folder.path())).unwrap();
        let authority = plan.targets[0].authority.as_ref().unwrap();
        assert!(authority().err().unwrap().cause().contains("ca.crt: cannot read"));
        write_authority(folder.path());
        assert!(authority().is_ok());
    }
}
