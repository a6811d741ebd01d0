//! `allow`: the hosts that the subject of a local cluster may dial.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use brownout_profiles::{Address, Host};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allowed {
    hosts: Hosts,
    /// With none, every port.
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    All,
    /// Every name that ends with this domain, but not the domain itself.
    Below(String),
    One(Host),
}

impl Allowed {
    pub fn is_everything(&self) -> bool {
        self.hosts == Hosts::All && self.port.is_none()
    }

    pub fn covers(&self, host: &Host) -> bool {
        match (&self.hosts, host) {
            (Hosts::All, _) => true,
            (Hosts::Below(domain), Host::Name(name)) => {
                name.strip_suffix(domain.as_str()).is_some_and(|rest| rest.ends_with('.'))
            }
            (Hosts::Below(_), _) => false,
            (Hosts::One(one), host) => one == host,
        }
    }

    /// What it opens with no lookup: one address, or with `None` all.
    pub fn addresses(&self) -> Option<Option<IpAddr>> {
        match self.hosts {
            Hosts::All => Some(None),
            Hosts::One(Host::Ip(ip)) => Some(Some(ip)),
            _ => None,
        }
    }
}

impl FromStr for Allowed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HINT: &str = "write it like vault.example.com, 10.1.2.3:8200 or *.amazonaws.com:443, with no scheme or path; * allows all";
        let text = text.trim();
        let (is_wildcard, rest) = text.strip_prefix('*').map_or((false, text), |rest| (true, rest));
        // `x` stands in for the star, so that what follows is read as in any address.
        let address = if is_wildcard { format!("x{rest}") } else { rest.into() };
        let Address { host, zone: None, port } = address.parse().map_err(|_| HINT)? else {
            return Err(HINT);
        };
        let hosts = match host {
            Host::Name(name) => match (is_wildcard, name.trim_end_matches('.')) {
                (false, name) => Hosts::One(Host::Name(name.into())),
                (true, "x") if !rest.starts_with('.') => Hosts::All,
                (true, name) => Hosts::Below(name.strip_prefix("x.").ok_or(HINT)?.into()),
            },
            Host::Socket(_) => return Err(HINT),
            ip => Hosts::One(ip),
        };
        if port == Some(0) { Err(HINT) } else { Ok(Self { hosts, port }) }
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match &self.hosts {
            Hosts::All => Host::Name("*".into()),
            Hosts::Below(domain) => Host::Name(format!("*.{domain}")),
            Hosts::One(host) => host.clone(),
        };
        Address { host, zone: None, port: self.port }.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_read_as_people_write_it() {
        let read = |text: &str| text.parse::<Allowed>().map(|allowed| allowed.to_string()).ok();
        for text in
            ["*", "*:443", "*.example.com", "a.example.com:8200", "10.0.0.1", "[fd07::2]:53"]
        {
            assert_eq!(read(text).as_deref(), Some(text));
        }
        assert_eq!(read(" Vault.Example.COM.:443").as_deref(), Some("vault.example.com:443"));
        for text in
            ["", "https://a.example.com", "a.*.com", "*a.com", "a:0", "a:99999", "10.0.0.0/8", "*."]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn a_wildcard_covers_whole_labels_below_its_domain() {
        let allowed: Allowed = "*.example.com".parse().unwrap();
        let names = ["a.example.com", "a.b.example.com", "example.com", "badexample.com"];
        assert_eq!(
            names.map(|name| allowed.covers(&Host::Name(name.into()))),
            [true, true, false, false]
        );
    }
}
