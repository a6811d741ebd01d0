//! Connections that were made before the rules, and so do not pass through Brownout.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use super::Ruleset;
use super::conntrack::Conntrack;
use crate::linux::socket_table::{self, ESTABLISHED, LISTENING, TcpSocket};

#[derive(Clone, Debug)]
pub struct Connection {
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// The server's end if that is on this host, and otherwise the client's.
    end: TcpSocket,
}

impl Connection {
    /// A client on another host, or of a server on this one, gets a reset. Any other gets `ECONNABORTED`.
    pub fn reset(&self) -> io::Result<()> {
        self.end.destroy()
    }

    /// What identifies it in [`Connection::traffic`].
    pub fn key(&self) -> (SocketAddr, SocketAddr) {
        (self.end.local, self.end.peer)
    }

    pub fn bytes_when_found(&self) -> [u64; 2] {
        self.end.bytes
    }

    /// The bytes that each of the host's open connections has carried, each way.
    pub fn traffic() -> io::Result<HashMap<(SocketAddr, SocketAddr), [u64; 2]>> {
        Ok(socket_table::list(ESTABLISHED)?
            .into_iter()
            .map(|socket| ((socket.local, socket.peer), socket.bytes))
            .collect())
    }
}

pub(super) fn undiverted(Ruleset { ports, scope, .. }: &Ruleset) -> io::Result<Vec<Connection>> {
    let sockets = socket_table::list(ESTABLISHED)?;
    let conntrack = Conntrack::open()?;
    let by_ends: HashMap<_, _> =
        sockets.iter().map(|socket| ((socket.local, socket.peer), socket)).collect();
    let cgroups = scope.cgroup.as_ref().map(super::Cgroup::ids);
    let is_captured = |address: SocketAddr| ports.iter().any(|port| port.dialed == address.port());
    let in_scope = |socket: &TcpSocket| {
        scope.uid.is_none_or(|uid| uid == socket.uid)
            && cgroups.as_ref().is_none_or(|ids| socket.cgroup.is_some_and(|id| ids.contains(&id)))
            && socket.mark != super::rules::EXEMPT_MARK
    };
    let connection = |socket: &TcpSocket| {
        let other_end = by_ends.get(&(socket.peer, socket.local));
        let (client, server, end) = match other_end {
            _ if is_captured(socket.peer) && in_scope(socket) => {
                (socket.local, socket.peer, *other_end.unwrap_or(&socket))
            }
            None if is_captured(socket.local) && scope.incoming => {
                (socket.peer, socket.local, socket)
            }
            _ => return None,
        };
        let answering = conntrack.answering_port(client, server);
        (!ports.iter().any(|port| Some(port.listener) == answering)).then(|| Connection {
            client,
            server,
            end: end.clone(),
        })
    };
    Ok(sockets.iter().filter_map(connection).collect())
}

/// Tries it on a socket of its own, since not every kernel can.
pub fn can_reset() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    socket_table::list(LISTENING)?
        .iter()
        .find(|socket| socket.local == address)
        .ok_or(io::ErrorKind::Unsupported)?
        .destroy()
}
