//! What is learned of the subject beside its traffic. It is part of the journal: add to it, never rename.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

use crate::{Call, Exit};

const REPLICAS_NETWORK: [u8; 3] = [127, 77, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "camelCase")]
pub enum ReplicaChange {
    Started,
    /// On purpose. Its exit is not recorded.
    Stopping,
    Exited {
        #[serde(flatten)]
        exit: Exit,
    },
    Frozen,
    Thawed,
}

/// Where the calls of each replica but the first come from.
pub fn replica_address(number: u8) -> Ipv4Addr {
    let [a, b, c] = REPLICAS_NETWORK;
    Ipv4Addr::new(a, b, c, number)
}

impl Call {
    /// From 1.
    pub fn replica(&self) -> u8 {
        match self.client.ip() {
            IpAddr::V4(ip) if ip.octets().starts_with(&REPLICAS_NETWORK) => ip.octets()[3],
            _ => 1,
        }
    }

    /// Whether it would make its caller the holder of a Lease.
    pub fn claims_lease(&self) -> bool {
        let holder = self.lease.as_ref().and_then(|claim| claim.holder.as_deref());
        holder.is_some_and(|holder| !holder.is_empty()) && self.is_write()
    }
}

/// Of all the subject's processes together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vitals {
    pub threads: u64,
    pub sockets: u64,
    /// Resident, and backed by no file.
    pub memory_bytes: u64,
    /// A JVM fills the heap that it was given, so its size says nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_jvm: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goroutines: Option<u64>,
}

/// What a watch of Brownout's own has shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "sighting", rename_all = "camelCase")]
pub enum Sighting {
    /// A condition of the work is good, or no longer matters.
    Healthy {
        object: String,
        condition: String,
    },
    /// It has turned bad, although nobody had changed the object.
    Unhealthy {
        object: String,
        condition: String,
        quote: String,
    },
    /// The expression of an `always`, just after a write or at the start.
    Evaluated {
        expectation: usize,
        write: Option<String>,
        holds: bool,
    },
    Unevaluated {
        expectation: usize,
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "clock", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ClockUse {
    Fast {
        real_seconds: f64,
    },
    Real {
        reason: String,
    },
    /// The run is made again, and no report lists this one.
    Superseded,
    /// A run with no faults does not pass on the fast clock either.
    Unconfirmed {
        reason: String,
    },
}
