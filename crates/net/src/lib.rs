//! Sockets that can refuse or go silent without privileges, dialing, and the byte relay.

mod batch;
mod datagrams;
mod dial_counter;
mod dial_estimate;
#[cfg(target_os = "linux")]
mod linux;
mod listener;
mod mode;
mod network;
pub mod process;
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
pub use dial_estimate::{DialEstimate, failed_dials};
#[cfg(target_os = "linux")]
pub use linux::{capture, processes, sandbox};
pub use listener::{Acceptor, Listener};
pub use mode::Mode;
pub use network::Network;
pub use reads::Reads;
pub use relay::{Broken, Relay, read_ready, relay_both_ways, write_all};
pub use socket::{
    close_write, dialed_address, has_bytes, peer_closed, raise_descriptor_limit, reset_on_close,
    set_silent,
};
pub use timer::sleep_finely;
pub use upstream::{Choice, Upstream, interface_index, interface_name};
pub use workers::{next_worker, start_workers};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
