//! How the engine turns dials away, without owning a socket.

use std::net::SocketAddr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DoorState {
    #[default]
    Open,
    Refusing,
    Silent,
}

/// An endpoint's listeners. The engine calls these with its lock held, so that a rule is in force
/// by the time anyone learns of it: they must not block, nor call the engine.
pub trait Door: Send + Sync {
    fn set(&self, state: DoorState) -> std::io::Result<()>;

    /// Whether [`Door::turned_away`] sees anything on this host.
    fn counts_dials(&self) -> bool;

    /// The clients that dialed in vain since the last call.
    fn turned_away(&self) -> Vec<SocketAddr>;
}
