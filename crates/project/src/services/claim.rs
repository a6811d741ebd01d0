//! One of a service's `hosts`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::str::FromStr;

use brownout_profiles::{Address, Host, Mistake};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub place: Place,
    /// With none, every port.
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A name, or `*.DOMAIN` for every name below that.
    Names(String),
    Ip(Ipv4Addr),
    Socket(PathBuf),
}

impl Claim {
    /// `name` may be a pattern too. A Service's name is the same with and without the cluster's domain.
    pub fn covers(&self, name: &str) -> bool {
        let Place::Names(pattern) = &self.place else { return false };
        let name = in_cluster_short(name);
        pattern.strip_prefix('*').map_or(pattern == name, |domain| name.ends_with(domain))
    }

    pub(super) fn clashes_with(&self, other: &Self) -> bool {
        self.place == other.place
            && self.port.zip(other.port).is_none_or(|(one, other)| one == other)
    }
}

fn in_cluster_short(name: &str) -> &str {
    name.strip_suffix(".cluster.local").filter(|it| it.ends_with(".svc")).unwrap_or(name)
}

impl FromStr for Claim {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let wrong = |hint| Mistake::new(format!("a service cannot claim `{text}`"), hint);
        let usual = "write it like vault.example.com:443, *.amazonaws.com, 10.1.2.3:8200 or unix:///csi/csi.sock, with no scheme or path";
        let (star, rest) =
            text.trim().strip_prefix("*.").map_or(("", text.trim()), |rest| ("*.", rest));
        let Address { host, port, .. } = rest.parse().map_err(|_| wrong(usual))?;
        let place = match (star, host) {
            ("", Host::Name(name)) if name == "localhost" => Place::Ip(Ipv4Addr::LOCALHOST),
            (_, Host::Name(name)) => Place::Names(
                in_cluster_short(&format!("{star}{}", name.trim_end_matches('.'))).into(),
            ),
            ("", Host::Ip(IpAddr::V4(ip))) => Place::Ip(ip),
            ("", Host::Socket(path)) if path.starts_with('/') => Place::Socket(path.into()),
            _ => return Err(wrong(usual)),
        };
        match (&place, port) {
            (_, Some(0)) => Err(wrong(usual)),
            (Place::Ip(ip), None) if ip.is_loopback() => {
                Err(wrong("add its port, since the other targets are on loopback too"))
            }
            _ => Ok(Self { place, port }),
        }
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Names(pattern) => pattern.fmt(f),
            Place::Ip(ip) => ip.fmt(f),
            Place::Socket(path) => write!(f, "unix://{}", path.display()),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[test]
fn a_wildcard_covers_what_is_below_it() {
    let claim: Claim = "*.Vault.svc.cluster.local:8200".parse().unwrap();
    let names = ["a.vault.svc", "a.b.vault.svc.cluster.local", "vault.svc", "myvault.svc"];
    assert_eq!(names.map(|name| claim.covers(name)), [true, true, false, false]);
}
