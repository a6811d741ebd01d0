//! Whether a listening socket is open, and why not.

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
pub(crate) struct Demands {
    pub fault: Mode,
    pub upstream_down: bool,
}

impl Demands {
    pub fn mode(self) -> Mode {
        if self.fault == Mode::Open && self.upstream_down { Mode::Refusing } else { self.fault }
    }
}
