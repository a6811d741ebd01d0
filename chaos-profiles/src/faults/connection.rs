//! Options of the faults that any protocol can carry.

use std::fmt;
use std::str::FromStr;

use super::{choice, options};
use crate::values::written_as_text;
use crate::{Mistake, TimeSpan};

options!(Refuse {
    /// What happens to connections that are already open.
    #[serde(default)]
    pub existing: Existing,
});
choice!(Existing { Reset, Keep });

options!(Blackhole {
    /// `established` means those that are open when the window opens.
    #[serde(default)]
    pub connections: Connections,
});
choice!(Connections { All, New, Established });

options!(Bandwidth {
    /// Per connection and direction.
    pub rate: ByteRate,
});

options!(Slice {
    /// Bytes per fragment.
    pub size: u32,
    /// The pause after each fragment.
    #[serde(default)]
    pub delay: TimeSpan,
});

impl Slice {
    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        (self.size == 0).then_some(("`size` is 0", "a fragment holds at least 1 byte"))
    }
}

options!(Delay { pub delay: TimeSpan, });

options!(BadCertificate {
    #[serde(default)]
    pub kind: CertificateFlaw,
});
choice!(CertificateFlaw { UnknownAuthority, Expired, WrongName });

options!(Latency {
    pub delay: TimeSpan,
    /// Each delay is drawn evenly from `delay` minus this to `delay` plus this.
    #[serde(default)]
    pub jitter: TimeSpan,
    /// `downstream` delays the reply, `upstream` the request, and `both` each of them.
    #[serde(default)]
    pub direction: Direction,
});
choice!(Direction { Downstream, Upstream, Both });

impl Latency {
    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        (self.jitter > self.delay).then_some((
            "`jitter` is larger than `delay`",
            "a delay cannot be negative: lower `jitter`",
        ))
    }
}

options!(Hang {
    /// `handshake` accepts the connection and then says nothing, not even TLS. `body` lets a
    /// response's headers through.
    #[serde(default)]
    pub at: HangAt,
});
choice!(HangAt { Request, Handshake, Body });

options!(Cut {
    /// How many bytes of the reply get through first.
    #[serde(default)]
    pub after_bytes: u64,
});

/// Bytes per second, at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRate(pub u64);

impl FromStr for ByteRate {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let amount = text.trim().trim_end_matches("/s");
        let (number, unit) =
            amount.split_at(amount.find(char::is_alphabetic).unwrap_or(amount.len()));
        let bytes_per_unit = match unit {
            "B" => Some(1.0),
            "kB" | "KB" => Some(1e3),
            "MB" => Some(1e6),
            "GB" => Some(1e9),
            "KiB" => Some(1024.0),
            "MiB" => Some(1_048_576.0),
            "GiB" => Some(1_073_741_824.0),
            "kbit" => Some(125.0),
            "Mbit" => Some(125e3),
            "Gbit" => Some(125e6),
            _ => None,
        };
        match (number.trim().parse::<f64>(), bytes_per_unit) {
            (Ok(number), Some(scale)) if (1.0..1e12).contains(&(number * scale)) => {
                Ok(Self((number * scale) as u64))
            }
            _ => Err(Mistake::new(
                format!("`{text}` is not a rate of 1B/s or more"),
                "write it with a unit, like 64KiB/s, 1MB/s or 10Mbit/s",
            )),
        }
    }
}

impl fmt::Display for ByteRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}B/s", self.0)
    }
}

written_as_text!(ByteRate, {"type": "string", "examples": ["64KiB/s", "1MB/s", "10Mbit/s"]});
