//! The data planes, which take traffic through its faults and record what became of it.

mod etcd_gateway_watch;
mod etcd_watches;
mod guard;
mod http;
mod kubernetes_replies;
mod kubernetes_watch;
mod node;
mod outbox;
mod request;
mod service_calls;
mod tcp;
mod tunnel;

pub use node::{AuthoritySource, NodePlane};
pub use tcp::TcpPlane;

pub use self::http::HttpPlane;
