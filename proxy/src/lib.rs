//! The TCP, TLS, HTTP, Kubernetes and etcd data planes.
//!
//! [`serve_endpoint`] owns connections and their faults. A [`Plane`] speaks the protocol inside.

mod connection;
mod etcd;
mod faults;
mod framing;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod http;
mod kubernetes;
mod tcp;
pub mod tls;

pub use crate::http::{HttpPlane, HttpRoute, NodePlane, fetch};
pub use connection::{
    Ending, Link, Plane, Route, Wire, interrupts, serve_connections, serve_endpoint,
};
pub use tcp::TcpPlane;
