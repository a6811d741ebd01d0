//! The engine and its verdicts, on a clock that moves only when told to.

#![allow(clippy::unwrap_used)]

mod crashes;
mod lifecycle;
mod properties;
mod rig;
mod stages;
mod timeline;
mod traffic;
mod work;
