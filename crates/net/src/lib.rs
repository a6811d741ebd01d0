//! Sockets that can refuse or go silent without privileges, dialing, and the byte relay.

mod batch;
mod datagrams;
mod dial_counter;
#[cfg(target_os = "linux")]
mod linux;
mod listener;
mod network;
mod reads;
mod relay;
mod socket;
mod timer;
mod upstream;
mod workers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use batch::{Inbox, send_all};
pub use datagrams::{Datagrams, UdpClients};
pub use dial_counter::{DialCounter, Transport};
#[cfg(target_os = "linux")]
pub use linux::{capture, processes, sandbox};
pub use listener::{Acceptor, Listener};
pub use network::Network;
pub use reads::Reads;
pub use relay::{Broken, Relay, read_ready, write_all};
pub use socket::{
    close_write, has_bytes, peer_closed, raise_descriptor_limit, reset_on_close, set_silent,
};
pub use timer::sleep_finely;
pub use upstream::{Upstream, interface_index, interface_name};
pub use workers::{next_worker, start_workers};

/// How a listening socket treats newcomers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Open,
    Refusing,
    Silent,
}

/// The two reasons for a socket not to be open.
#[derive(Clone, Copy, Default)]
struct Demands {
    fault: Mode,
    upstream_down: bool,
}

impl Demands {
    fn mode(self) -> Mode {
        if self.fault == Mode::Open && self.upstream_down { Mode::Refusing } else { self.fault }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The address with plain IPv4 for a mapped one, and with the interface only if it is link-local.
#[cfg(target_os = "linux")]
fn zoned(address: std::net::SocketAddr, interface: u32) -> std::net::SocketAddr {
    match address.ip().to_canonical() {
        std::net::IpAddr::V6(ip) if ip.is_unicast_link_local() => {
            std::net::SocketAddrV6::new(ip, address.port(), 0, interface).into()
        }
        ip => (ip, address.port()).into(),
    }
}
