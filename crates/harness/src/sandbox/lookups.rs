//! The names that a confined subject has looked up, by which its dials are allowed and listed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Instant;

use brownout_journal::Egress;

/// A subject that makes up names must not fill the memory, or the report.
const MAX_KEPT: usize = 4096;
const MAX_LISTED: usize = 50;

#[derive(Default)]
pub(super) struct Lookups {
    /// The latest name that led to each address.
    names: BTreeMap<IpAddr, String>,
    /// In this run: whether each name ever had an address.
    asked: BTreeMap<String, bool>,
    barred: BTreeSet<String>,
    /// In this run: when each name was first and last asked for, and each barred host dialed.
    tries: BTreeMap<String, [Instant; 2]>,
    began: Option<Instant>,
}

impl Lookups {
    pub fn learn(&mut self, name: &str, addresses: &[IpAddr]) {
        if self.names.len() >= MAX_KEPT {
            self.names.clear();
        }
        self.names.extend(addresses.iter().map(|ip| (*ip, name.into())));
        if self.asked.len() < MAX_KEPT || self.asked.contains_key(name) {
            *self.asked.entry(name.into()).or_default() |= !addresses.is_empty();
            self.note_try(name);
        }
    }

    pub fn note_barred(&mut self, dial: SocketAddr) {
        if self.barred.len() < MAX_LISTED {
            let named = self.names.get(&dial.ip()).map(|name| format!("{name}:{}", dial.port()));
            let host = named.unwrap_or_else(|| dial.to_string());
            self.note_try(&host);
            self.barred.insert(host);
        }
    }

    fn note_try(&mut self, host: &str) {
        let now = Instant::now();
        self.tries.entry(host.into()).or_insert([now; 2])[1] = now;
    }

    /// A fault may put off the first try. A back-off that doubles still has one in the second half.
    fn is_tried_throughout(&self, host: &str) -> bool {
        self.began.zip(self.tries.get(host)).is_some_and(|(began, [first, last])| {
            let half = began.elapsed() / 2;
            *last > began + half && *last - *first > half / 4
        })
    }

    pub fn begin_run(&mut self) {
        self.began = Some(Instant::now());
        self.tries.clear();
        self.asked.clear();
        self.barred.clear();
    }

    pub fn egress(&self) -> Vec<Egress> {
        // A resolver also tries a name with each domain of its search list.
        let extends =
            |name: &str, stem: &str| name.strip_prefix(stem).is_some_and(|it| it.starts_with('.'));
        let is_search = |name: &str| {
            let mut others = self.asked.iter();
            others.any(|(other, resolved)| {
                extends(name, other) || (*resolved && extends(other, name))
            })
        };
        let unresolved =
            self.asked.iter().filter(|(name, resolved)| !**resolved && !is_search(name));
        let unresolved = Vec::from_iter(unresolved.take(MAX_LISTED).map(|(name, _)| name));
        let lasting = self.barred.iter().chain(unresolved.iter().copied());
        let lasting = lasting.filter(|host| self.is_tried_throughout(host));
        (self.barred.iter().map(|host| Egress::Barred { host: host.clone() }))
            .chain(unresolved.iter().map(|name| Egress::Unresolved { host: (*name).clone() }))
            .chain(lasting.map(|host| Egress::Throughout { host: host.clone() }))
            .collect()
    }
}

#[test]
fn dials_are_listed_by_name_and_a_search_list_adds_nothing() {
    let mut lookups = Lookups::default();
    let ip = IpAddr::from([192, 0, 2, 1]);
    lookups.learn("vault.test.corp", &[]);
    lookups.learn("vault.test", &[ip]);
    lookups.learn("vault.test", &[]);
    lookups.learn("gone.test", &[]);
    lookups.learn("gone.test.corp", &[]);
    lookups.note_barred((ip, 443).into());
    lookups.note_barred(([192, 0, 2, 9], 80).into());
    let expected = [
        Egress::Barred { host: "192.0.2.9:80".into() },
        Egress::Barred { host: "vault.test:443".into() },
        Egress::Unresolved { host: "gone.test".into() },
    ];
    assert_eq!(lookups.egress(), expected);
}
