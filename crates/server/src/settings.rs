//! Reads the values that flags, files and requests have in common.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};

use brownout_base::Error;
use brownout_profiles::{Protocol, is_valid_name, suggest};

const ANY_FIX: &str = "check the value";

/// Lays an error to the setting that was written at `place`.
pub(crate) fn at(place: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| Error::invalid(format!("{place}: {}", error.cause()), fix_of(&error))
}

pub(crate) fn fix_of(error: &Error) -> &str {
    error.help().unwrap_or(ANY_FIX)
}

/// As the parser of a flag reports it.
pub(crate) fn on_one_line(error: Error) -> String {
    format!("{}; {}", error.cause(), fix_of(&error))
}

/// For a flag that holds an address to listen on.
pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    listen_address(text).map_err(on_one_line)
}

/// It takes no names but `localhost`, so that it is plain who can connect.
pub(crate) fn listen_address(text: &str) -> Result<SocketAddr, Error> {
    let port = text.strip_prefix("localhost:").and_then(|port| port.parse::<u16>().ok());
    let on_loopback = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or(text.parse().ok()).ok_or_else(|| {
        let cause = format!("`{text}` is not an address to listen on");
        Error::invalid(cause, "write it like 127.0.0.1:0 or [::1]:8443; a name or a unix socket belongs in the `hosts` of a service")
    })
}

pub(crate) fn protocol(name: &str) -> Result<Protocol, Error> {
    Protocol::ALL.iter().copied().find(|known| known.name() == name).ok_or_else(|| {
        let names: Vec<_> = Protocol::ALL.iter().map(|known| known.name()).collect();
        Error::invalid(format!("unknown protocol `{name}`"), suggest(name, &names))
    })
}

pub(crate) fn target_name(name: &str) -> Result<&str, Error> {
    is_valid_name(name).then_some(name).ok_or_else(|| {
        let cause = format!("`{name}` cannot name a target");
        Error::invalid(cause, "use at most 63 letters, digits, - and _")
    })
}
