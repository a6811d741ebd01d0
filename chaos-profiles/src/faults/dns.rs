//! Options of the DNS faults.

use std::net::IpAddr;

use super::options;
use crate::{OneOrMany, TimeSpan};

options!(Negative {
    /// How long resolvers may cache the answer. Defaults to 0s, so that it ends with the fault.
    #[serde(default)]
    pub ttl: TimeSpan,
});

options!(Answer {
    /// A queries get the IPv4 addresses, and AAAA queries the IPv6 ones.
    pub addresses: OneOrMany<IpAddr>,
    /// How long resolvers may cache the answer. Defaults to 0s, so that it ends with the fault.
    #[serde(default)]
    pub ttl: TimeSpan,
});

options!(Truncate {
    /// How many of the real answer's records the UDP answer keeps.
    #[serde(default)]
    pub keep: u16,
});
