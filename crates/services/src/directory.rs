//! The addresses that claimed names have in the subject's private network, and where a dial to each leads.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Mutex;

use brownout_base::{Blame, Error, lock};
use brownout_project::services::{Claim, Place, Service};

/// 198.51.100.0/24 is set aside for documentation, so no real host has one of these.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 1);
const MAX_PATTERNS: usize = 254;

/// Dials of an address lead to the loopback port `to`. With no port, all of them do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alias {
    pub ip: Ipv4Addr,
    pub port: Option<u16>,
    pub to: u16,
}

pub(crate) type Names = BTreeMap<String, Vec<IpAddr>>;

pub(crate) struct Directory {
    /// With its service and its address, the most specific first. Claims of one pattern share an address.
    claims: Vec<(Claim, String, Option<Ipv4Addr>)>,
    /// The names of pods and their Services, by service.
    of_pods: Mutex<BTreeMap<String, Names>>,
}

impl Directory {
    pub fn new(services: &[Service]) -> Result<Self, Error> {
        let claims = services
            .iter()
            .flat_map(|it| it.claims.iter().map(|claim| (claim.clone(), it.name.clone())));
        Self::of_claims(claims.collect(), FIRST_ADDRESS)
    }

    /// Each claim comes with its service's name.
    pub fn of_claims(all: Vec<(Claim, String)>, first_address: Ipv4Addr) -> Result<Self, Error> {
        let (mut claims, mut patterns) = (Vec::new(), Vec::new());
        for (claim, service) in &all {
            let address = match &claim.place {
                Place::Names(pattern) => {
                    let known = patterns.iter().position(|it| *it == pattern);
                    let index = known.unwrap_or(patterns.len());
                    patterns.extend(known.is_none().then_some(pattern));
                    Some(Ipv4Addr::from_bits(first_address.to_bits() + index as u32))
                }
                Place::Ip(ip) => Some(*ip),
                Place::Socket(_) => None,
            };
            claims.push((claim.clone(), service.clone(), address));
        }
        if patterns.len() > MAX_PATTERNS {
            let cause = format!("the services have more than {MAX_PATTERNS} names");
            return Err(Error::new(Blame::Limit, cause).with_help("write *.DOMAIN"));
        }
        claims.sort_by_key(|(claim, ..)| match &claim.place {
            Place::Names(pattern) => (pattern.starts_with('*'), Reverse(pattern.len())),
            _ => (false, Reverse(0)),
        });
        Ok(Self { claims, of_pods: Mutex::default() })
    }

    pub fn addresses_of(&self, name: &str) -> Option<Vec<IpAddr>> {
        let of_pods = lock(&self.of_pods).values().find_map(|names| names.get(name).cloned());
        let claimed = self.claims.iter().find(|(claim, ..)| claim.covers(name));
        of_pods.or_else(|| Some(vec![claimed?.2?.into()]))
    }

    pub fn set_names_of_pods(&self, service: &str, names: Names) {
        lock(&self.of_pods).insert(service.into(), names);
    }

    /// `port_of` gives the port of a service's target.
    pub fn aliases(&self, port_of: impl Fn(&str) -> u16, hosts_file: &str) -> Vec<Alias> {
        let routes = self.routes(hosts_file).into_iter();
        routes.map(|(ip, port, service)| Alias { ip, port, to: port_of(service) }).collect()
    }

    /// Which service has an address and port: the first that fits. `hosts_file` has names that the resolver never asks for.
    pub fn routes(&self, hosts_file: &str) -> Vec<(Ipv4Addr, Option<u16>, &str)> {
        let mut named = Vec::new();
        for (claim, _, address) in &self.claims {
            if let (Place::Names(pattern), Some(ip)) = (&claim.place, address) {
                named.push((pattern.clone(), *ip));
            }
        }
        for line in hosts_file.lines() {
            let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
            let Some(Ok(ip)) = words.next().map(str::parse::<Ipv4Addr>) else { continue };
            named.extend(words.map(|name| (name.to_ascii_lowercase(), ip)));
        }
        let mut routes = Vec::new();
        for (claim, service, address) in &self.claims {
            let covered = named.iter().filter(|(name, _)| claim.covers(name)).map(|(_, ip)| *ip);
            // The other targets are on loopback.
            for ip in covered.chain(*address).filter(|ip| !ip.is_loopback() || claim.port.is_some())
            {
                let route = (ip, claim.port, service.as_str());
                routes.extend((!routes.contains(&route)).then_some(route));
            }
        }
        routes
    }
}

#[test]
fn a_name_reaches_its_own_service_first_and_a_wildcards_on_other_ports() {
    let service = |name: &str, host: &str| Service {
        name: name.into(),
        protocol: brownout_profiles::Protocol::Http,
        backend: brownout_project::services::Backend::Command(Vec::new()),
        claims: vec![host.parse().unwrap()],
        pods: None,
        env: BTreeMap::new(),
        setup: None,
        state: None,
        is_consistent: false,
        folder: ".".into(),
    };
    let directory =
        Directory::new(&[service("all", "*.aws.test"), service("s3", "s3.aws.test:443")]).unwrap();
    let aliases =
        directory.aliases(|name| if name == "s3" { 3 } else { 1 }, "10.0.0.9 S3.aws.test");
    let reached = |ip: IpAddr, port| {
        aliases.iter().find(|it| ip == it.ip && it.port.is_none_or(|it| it == port)).map(|it| it.to)
    };
    let address = |name| directory.addresses_of(name).unwrap()[0];
    assert_eq!(reached(address("s3.aws.test"), 443), Some(3));
    assert_eq!(reached(address("s3.aws.test"), 80), Some(1));
    assert_eq!(reached(address("ec2.eu.aws.test"), 443), Some(1));
    assert_eq!(reached([10, 0, 0, 9].into(), 443), Some(3));
    assert_eq!(directory.addresses_of("aws.test"), None);
}
