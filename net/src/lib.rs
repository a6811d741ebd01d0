//! Sockets that can refuse or go silent without privileges, dialing, and the byte relay.

mod datagrams;
mod dial_counter;
mod listener;
mod relay;
mod socket;
mod upstream;

pub use datagrams::Datagrams;
pub use dial_counter::{DialCounter, Transport};
pub use listener::{Acceptor, Listener};
pub use relay::{Broken, Relay, write_all};
pub use socket::{
    close_write, has_bytes, peer_closed, raise_descriptor_limit, reset_on_close, set_silent,
};
pub use upstream::Upstream;

use std::sync::{Mutex, MutexGuard, PoisonError};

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
