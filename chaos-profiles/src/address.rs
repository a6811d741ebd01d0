//! Addresses as people write them: in matchers, and as a target's upstream.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;

use crate::Mistake;
use crate::values::written_as_text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Ip(IpAddr),
    Name(String),
    /// The path of a unix socket.
    Socket(String),
}

/// A host, with an optional IPv6 zone and port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: Host,
    pub zone: Option<String>,
    pub port: Option<u16>,
}

impl Address {
    /// Whether `endpoint` has this host, and this zone and port where they are given.
    pub fn covers(&self, endpoint: &Address) -> bool {
        self.host == endpoint.host
            && (self.zone.is_none() || self.zone == endpoint.zone)
            && (self.port.is_none() || self.port == endpoint.port)
    }
}

impl FromStr for Address {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        parse_address(text).ok_or_else(|| {
            Mistake::new(
                format!("`{text}` is not an address"),
                "write it like 127.0.0.1:2379, etcd-0:2379, [fe80::1%eth0]:53 or unix:///run/csi.sock",
            )
        })
    }
}

fn parse_address(text: &str) -> Option<Address> {
    if let Some(path) = text.strip_prefix("unix://") {
        let host = Host::Socket(path.into());
        return (!path.is_empty()).then_some(Address { host, zone: None, port: None });
    }
    let (host, port) = match text.strip_prefix('[') {
        Some(bracketed) => match bracketed.split_once(']')? {
            (host, "") => (host, None),
            (host, rest) => (host, Some(rest.strip_prefix(':')?)),
        },
        None => match text.split_once(':') {
            Some((host, port)) if !port.contains(':') => (host, Some(port)),
            _ => (text, None),
        },
    };
    let port = port.map(str::parse).transpose().ok()?;
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    };
    if let Some((ip, zone)) = host.split_once('%') {
        let host = Host::Ip(ip.parse::<Ipv6Addr>().ok()?.into());
        return is_word(zone).then(|| Address { host, zone: Some(zone.to_owned()), port });
    }
    let host = match host.parse::<IpAddr>() {
        Ok(ip) => Host::Ip(ip.to_canonical()),
        Err(_) if is_word(host) && host.contains(|c: char| c.is_ascii_alphabetic()) => {
            Host::Name(host.to_ascii_lowercase())
        }
        Err(_) => return None,
    };
    Some(Address { host, zone: None, port })
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(f),
            Self::Name(name) => name.fmt(f),
            Self::Socket(path) => write!(f, "unix://{path}"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.host, &self.zone) {
            (host, Some(zone)) => write!(f, "[{host}%{zone}]")?,
            (Host::Ip(IpAddr::V6(ip)), None) => write!(f, "[{ip}]")?,
            (host, None) => host.fmt(f)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

written_as_text!(Address, {"type": "string", "examples": ["127.0.0.1:2379", "fe80::1%eth0"]});

/// One address, or a CIDR range.
#[derive(Clone, Copy, Debug)]
pub struct ClientRange(IpNet);

impl ClientRange {
    pub fn network(&self) -> IpNet {
        self.0
    }

    pub fn contains(&self, ip: IpAddr) -> bool {
        self.0.contains(&ip.to_canonical())
    }
}

impl FromStr for ClientRange {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let range =
            text.parse().or_else(|_| text.parse::<IpAddr>().map(|ip| ip.to_canonical().into()));
        range.map(Self).map_err(|_| {
            Mistake::new(
                format!("`{text}` is not an address or a range"),
                "write it like 10.0.0.7 or 10.0.0.0/24",
            )
        })
    }
}

impl fmt::Display for ClientRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

written_as_text!(ClientRange, {"type": "string", "examples": ["10.0.0.7", "fd00::/8"]});
