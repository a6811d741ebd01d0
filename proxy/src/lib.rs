//! The TCP, TLS, HTTP, Kubernetes and etcd data planes.
//!
//! [`serve_endpoint`] owns connections and their faults. A [`Plane`] speaks the protocol inside.

mod connection;
mod etcd;
mod faults;
mod framing;
mod http;
mod kubernetes;
mod tcp;
pub mod tls;

pub use crate::http::{HttpPlane, HttpRoute, fetch};
pub use connection::{Ending, Link, Plane, Wire, serve_endpoint};
pub use tcp::TcpPlane;
