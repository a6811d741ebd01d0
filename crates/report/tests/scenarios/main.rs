//! The rules, their verdicts and the reports together, on a clock that moves only when told to.

#![allow(clippy::unwrap_used)]

mod crashes;
mod fitness;
mod hints;
mod lifecycle;
mod over_time;
mod properties;
mod repeats;
mod rig;
mod stages;
mod timeline;
mod traffic;
mod watches;
mod work;
