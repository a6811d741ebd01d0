//! The TCP, TLS, HTTP, Kubernetes and etcd data planes.
//!
//! [`serve_endpoint`] owns connections and their faults. A [`Plane`] speaks the protocol inside.
//!
//! Each folder uses only those after it: `planes`, `faults`, `kubernetes`, `etcd` and `service`, `http`,
//! `memory`, `connection` and `tls`.

mod connection;
mod etcd;
mod faults;
mod framing;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod http;
mod kubernetes;
mod memory;
mod offload;
mod planes;
mod service;
pub mod tls;

pub use connection::{
    Ending, Link, Plane, Route, Wire, interrupts, serve_connections, serve_endpoint,
};
pub use memory::{Effects, Memory};
pub use planes::{AuthoritySource, HttpPlane, NodePlane, TcpPlane};

pub use crate::http::{HttpRoute, fetch, is_distrust};
