//! resolv.conf: the nameservers that it names, and a copy that names others.

use std::net::IpAddr;

use brownout_base::Error;
use brownout_profiles::{Address, Host};
use brownout_server::{TargetPlan, TargetSpec};

pub const DNS: &str = "dns";
/// Resolvers read no more.
const MAX_NAMESERVERS: usize = 3;

pub struct ResolvConf(String);

impl ResolvConf {
    pub fn of_system() -> Self {
        Self(
            String::from_utf8_lossy(&std::fs::read("/etc/resolv.conf").unwrap_or_default())
                .into_owned(),
        )
    }

    /// A target in front of these nameservers.
    pub fn plan(&self, name: &str) -> Result<TargetPlan, Error> {
        let spec = |nameserver: &String| {
            format!("name={name},protocol=dns,upstream={nameserver}")
                .parse()
                .map_err(Error::bad_input)
        };
        Ok(TargetSpec::plan_all(
            &self.nameservers().iter().map(spec).collect::<Result<Vec<_>, _>>()?,
        )?
        .remove(0))
    }

    /// Such as `cluster.local`, in a pod.
    pub fn cluster_domain(&self) -> Option<String> {
        self.search_list().iter().find_map(|it| it.strip_prefix("svc.")).map(Into::into)
    }

    /// The domains that resolvers add to a name.
    pub fn search_list(&self) -> Vec<String> {
        let lists = self.0.lines().filter_map(|line| line.strip_prefix("search"));
        let domains = lists.flat_map(str::split_whitespace);
        domains.map(|domain| domain.trim_end_matches('.').to_ascii_lowercase()).collect()
    }

    /// With none named, resolvers ask this host.
    fn nameservers(&self) -> Vec<String> {
        let is_ip = |word: &&str| {
            word.parse().is_ok_and(|address: Address| {
                matches!(address.host, Host::Ip(_)) && address.port.is_none()
            })
        };
        let named = self.0.lines().filter_map(|line| {
            line.strip_prefix("nameserver")?
                .split([' ', '\t', '#', ';'])
                .find(|word| !word.is_empty())
        });
        let found: Vec<_> = named.filter(is_ip).take(MAX_NAMESERVERS).map(str::to_owned).collect();
        if found.is_empty() { vec!["127.0.0.1".into()] } else { found }
    }

    /// They are all on the loopback interface. The search list and the options stay.
    pub fn with_nameservers(&self, nameservers: &[IpAddr]) -> String {
        let kept = self
            .0
            .lines()
            .filter(|line| !line.starts_with("nameserver"))
            .map(|line| format!("{line}\n"));
        let named = nameservers.iter().take(MAX_NAMESERVERS).map(|ip| match ip {
            IpAddr::V6(ip) if ip.is_unicast_link_local() => format!("nameserver {ip}%lo\n"),
            _ => format!("nameserver {ip}\n"),
        });
        named.chain(kept).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_resolvers_read() {
        let text = "# nameserver 9.9.9.9\r\nnameserver\tfe80::1%eth0 # router\r\nnameserver bad\nnameserver\nsearch a b\nnameserver 10.0.0.1;x\nnameserver ::1\nnameserver 10.0.0.4";
        assert_eq!(ResolvConf(text.into()).nameservers(), ["fe80::1%eth0", "10.0.0.1", "::1"]);
        assert_eq!(ResolvConf(String::new()).nameservers(), ["127.0.0.1"]);
        assert_eq!(
            ResolvConf(text.into()).with_nameservers(&[[127, 0, 53, 1].into()]),
            "nameserver 127.0.53.1\n# nameserver 9.9.9.9\nsearch a b\n"
        );
    }
}
