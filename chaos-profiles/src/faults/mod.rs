//! The faults and their options. The data planes carry them out.

mod connection;
mod dns;
mod grpc;
mod http;
mod kubernetes;

pub use connection::*;
pub use dns::*;
pub use grpc::*;
pub use http::*;
pub use kubernetes::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::table::{ALL, APIS, DNS, ETCD, HTTP, KUBERNETES, Reach, Row, WITH_GRPC, WITH_HTTP};
use crate::{Matcher, Protocol};

/// Declares a fault's options.
macro_rules! options {
    ($type:ident { $($fields:tt)* }) => {
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct $type { $($fields)* }
    };
}
use options;

/// Declares a set of words, of which the first is the default.
macro_rules! choice {
    ($type:ident { $default:ident $(, $other:ident)* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub enum $type { #[default] $default $(, $other)* }
    };
}
use choice;

options!(NoOptions {});

macro_rules! faults {
    ($($variant:ident($options:ty) $name:literal $protocols:ident $reach:ident $effect:literal,)*) => {
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        pub enum Fault {
            $(#[doc = $effect] #[serde(rename = $name)] $variant($options),)*
        }

        #[cfg(test)]
        pub(crate) const TABLE: &[(Row, &str)] = &[
            $((Row { name: $name, protocols: $protocols, reach: Reach::$reach }, $effect),)*
        ];

        impl Fault {
            pub(crate) fn row(&self) -> Row {
                match self {
                    $(Self::$variant(_) => Row { name: $name, protocols: $protocols, reach: Reach::$reach },)*
                }
            }
        }
    };
}

faults! {
    Refuse(Refuse) "refuse" ALL Endpoint "`ECONNREFUSED` from `connect()`. On UDP, port unreachable",
    Blackhole(Blackhole) "blackhole" ALL Endpoint "Nothing: dials time out, open connections go silent",
    Bandwidth(Bandwidth) "bandwidth" ALL Connection "A slow stream, in each direction",
    Slice(Slice) "slice" ALL Connection "Replies that arrive in fragments",
    SlowClose(Delay) "slowClose" ALL Connection "A late close",
    BadCertificate(BadCertificate) "badCertificate" WITH_HTTP Connection "A failed TLS verification",
    Latency(Latency) "latency" ALL Request "Delay, with no cap on throughput",
    Hang(Hang) "hang" ALL Request "Accepted, never answered. On `dns`, a dropped query",
    Reset(NoOptions) "reset" ALL Request "A TCP RST",
    Cut(Cut) "cut" ALL Request "A close in mid-stream",
    Status(Status) "status" APIS Request "That response, as the real server would put it",
    Goaway(Goaway) "goaway" WITH_HTTP Request "HTTP/2 GOAWAY. On HTTP/1.1, a closed connection",
    ResetStream(ResetStream) "resetStream" WITH_HTTP Request "HTTP/2 RST_STREAM. HTTP/1.1 requests are not hit",
    LoseResponse(LoseResponse) "loseResponse" WITH_HTTP Request "`then`, although the server carried the request out",
    WatchExpire(WatchExpire) "watchExpire" KUBERNETES Request "A 410 ERROR event",
    WatchError(WatchError) "watchError" KUBERNETES Request "That ERROR event",
    WatchClose(NoOptions) "watchClose" KUBERNETES Request "A clean end of the watch",
    WatchStall(WatchStall) "watchStall" KUBERNETES Request "An open, silent watch",
    WatchDelay(Delay) "watchDelay" KUBERNETES Request "Late events",
    WatchDrop(WatchDrop) "watchDrop" KUBERNETES Request "Missing events",
    WatchBookmark(NoOptions) "watchBookmark" KUBERNETES Request "A BOOKMARK event, on a watch that allows them",
    WatchSplit(WatchSplit) "watchSplit" KUBERNETES Request "Events that cross HTTP chunks or DATA frames",
    StaleRead(StaleRead) "staleRead" APIS Request "An earlier state: a read's previous answer, or on `kubernetes` a list from a cache",
    ExpireToken(NoOptions) "expireToken" KUBERNETES Request "401 for its bearer token, and a new one in its token file",
    HideApi(ApiGroup) "hideApi" KUBERNETES Request "An API group that is not installed",
    StaleApi(ApiGroup) "staleApi" KUBERNETES Request "A broken aggregated API",
    Patch(Patch) "patch" HTTP Request "JSON replies, or on `kubernetes` the objects in them, with fields removed or set",
    EtcdError(EtcdError) "etcdError" ETCD Request "etcd's own code and text. `compacted` on a watch is a cancel message",
    GrpcStatus(GrpcStatus) "grpcStatus" WITH_GRPC Request "That gRPC status",
    Nxdomain(Negative) "nxdomain" DNS Request "NXDOMAIN, with an SOA",
    Nodata(Negative) "nodata" DNS Request "An empty NOERROR, with an SOA",
    Servfail(NoOptions) "servfail" DNS Request "SERVFAIL",
    DnsRefused(NoOptions) "dnsRefused" DNS Request "REFUSED",
    Truncate(Truncate) "truncate" DNS Request "TC=1 on UDP, and the full answer on TCP",
    Answer(Answer) "answer" DNS Request "Other addresses for A and AAAA queries",
}

impl Fault {
    /// The word that stands for it in a profile.
    pub fn name(&self) -> &'static str {
        self.row().name
    }

    /// Whether it ends or blocks what it hits. Of such faults, only the first rule's is carried out.
    pub fn is_final(&self) -> bool {
        !matches!(
            self,
            Self::Bandwidth(_)
                | Self::Slice(_)
                | Self::SlowClose(_)
                | Self::Latency(_)
                | Self::Goaway(Goaway { graceful: true })
                | Self::WatchDelay(_)
                | Self::WatchBookmark(_)
                | Self::WatchSplit(_)
                | Self::StaleRead(_)
                | Self::Patch(_)
        )
    }

    /// Whether it puts an end to connections or streams that are open.
    pub(crate) fn ends_open_flows(&self) -> bool {
        matches!(
            self,
            Self::Refuse(_)
                | Self::Reset(_)
                | Self::Goaway(_)
                | Self::ResetStream(_)
                | Self::WatchExpire(_)
                | Self::WatchError(_)
                | Self::WatchClose(_)
                | Self::EtcdError(_)
                | Self::GrpcStatus(_)
        )
    }

    /// Whether it picks among a watch's events.
    pub(crate) fn picks_events(&self) -> bool {
        matches!(self, Self::WatchDrop(_) | Self::WatchDelay(_) | Self::WatchSplit(_))
    }

    /// The matcher for the moment that a `staleRead` goes back to.
    pub fn moment(&self) -> Option<&Matcher> {
        if let Self::StaleRead(stale) = self { stale.to.as_ref() } else { None }
    }

    /// Whether it holds traffic until its window closes, which `release` can change.
    pub fn holds_traffic(&self) -> bool {
        match self {
            Self::LoseResponse(lost) => lost.then.holds_traffic(),
            other => matches!(other, Self::Blackhole(_) | Self::Hang(_) | Self::WatchStall(_)),
        }
    }

    /// Whether it turns dials away before there is a connection.
    pub fn closes_endpoint(&self) -> bool {
        match self {
            Self::Blackhole(blackhole) => blackhole.connections != Connections::Established,
            other => matches!(other, Self::Refuse(_)),
        }
    }

    pub(crate) fn reach(&self, protocol: Protocol) -> Reach {
        match self {
            _ if self.closes_endpoint() => Reach::Endpoint,
            Self::Blackhole(_) | Self::Hang(Hang { at: HangAt::Handshake }) => Reach::Connection,
            _ if protocol == Protocol::Tcp => Reach::Connection,
            other => other.row().reach,
        }
    }

    /// What is wrong with the options, as cause and fix.
    pub(crate) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Latency(latency) => latency.flaw(),
            Self::Slice(slice) => slice.flaw(),
            Self::Status(status) => status.flaw(),
            Self::WatchError(error) => error.flaw(),
            Self::WatchSplit(split) => split.flaw(),
            Self::StaleRead(stale) => stale.flaw(),
            Self::LoseResponse(lost) => lost.flaw(),
            Self::Patch(patch) => patch.flaw(),
            Self::HideApi(api) | Self::StaleApi(api) => api.flaw(),
            _ => None,
        }
    }
}
