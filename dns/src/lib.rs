//! The DNS data plane. What no fault hits is forwarded byte for byte, whatever its type or options.

mod answers;
mod exchange;
mod faults;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod message;
mod records;
mod tcp;
mod udp;

use std::time::Duration;

pub use answers::AnswerListener;
pub use records::{Claims, Records};
pub use tcp::{StreamEnd, serve_stream};
pub use udp::serve_datagrams;

/// After this, a query that the upstream has not answered is recorded as failed.
const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(10);
