//! How the engine turns dials away, without owning a socket.

use std::net::SocketAddr;

use brownout_journal::Call;
use brownout_profiles::Rule;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DialMode {
    #[default]
    Open,
    Refusing,
    Silent,
}

/// An endpoint's listeners. The engine calls these with its lock held, so that a rule is in force
/// by the time anyone learns of it: they must not block, nor call the engine.
pub trait DialSwitch: Send + Sync {
    fn set(&self, mode: DialMode) -> std::io::Result<()>;

    /// Whether [`DialSwitch::turned_away`] sees anything on this host.
    fn counts_dials(&self) -> bool;

    /// The clients that dialed in vain since the last call.
    fn turned_away(&self) -> Vec<SocketAddr>;
}

/// In place of switches, where a target's flows go to whatever their clients dialed. It is called as a [`DialSwitch`] is.
pub trait DialFilter: Send + Sync {
    /// Turns away the dials that each rule is aimed at. The first that matches decides.
    fn set(&self, rules: &[(DialMode, &Rule)]) -> std::io::Result<()>;

    /// The dials that were in vain since the last call.
    fn turned_away(&self) -> Vec<Call>;
}
