//! A private network for one program, without privileges.
//!
//! Brownout stays outside. A small process holds the namespaces and makes sockets in them on request.

mod annex;
mod bridge;
mod firewall;
mod holder;
mod root;
mod routes;

use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

pub use annex::Annex;
pub use bridge::{Bridge, Reach};
pub use firewall::Gate;
pub use holder::{enter, hold};
pub use root::Root;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use socket2::{Domain, Protocol, Socket, Type};

use crate::{Network, lock};

/// The namespaces last until this is dropped or Brownout dies, and their last program has ended.
pub struct Sandbox {
    holder: Child,
    network: Network,
}

impl Sandbox {
    /// `holder` is a command that calls [`hold`].
    pub fn start(mut holder: Command) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        holder
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .process_group(0);
        let mut child = holder.spawn()?;
        drop(holder);
        if (&ours).read_exact(&mut [0]).is_err() {
            let said = child.wait_with_output()?.stderr;
            return Err(io::Error::other(
                String::from_utf8_lossy(&said).trim().trim_start_matches("Error: ").to_owned(),
            ));
        }
        child.stderr = None;
        let line = Mutex::new(ours);
        let maker = Arc::new(move |domain, kind, protocol| {
            request_socket(&lock(&line), domain, kind, protocol)
        });
        let network = Network { maker: Some(maker), guest: None };
        Ok(Self { holder: child, network })
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// For [`enter`].
    pub fn holder(&self) -> u32 {
        self.holder.id()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = (self.holder.kill(), self.holder.wait());
    }
}

fn while_doing<E: Into<io::Error>>(what: impl std::fmt::Display) -> impl FnOnce(E) -> io::Error {
    move |error| io::Error::other(format!("cannot {what}: {}", error.into()))
}

/// Three numbers go there, and an `errno` comes back with the descriptor.
fn request_socket(
    mut line: &UnixStream,
    domain: Domain,
    kind: Type,
    protocol: Option<Protocol>,
) -> io::Result<Socket> {
    line.write_all(
        [domain.into(), kind.into(), protocol.map_or(0, i32::from)]
            .map(i32::to_ne_bytes)
            .as_flattened(),
    )?;
    let mut errno = [0; 4];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        recvmsg(line, &mut [IoSliceMut::new(&mut errno)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    descriptor.map(Socket::from).ok_or_else(|| match i32::from_ne_bytes(errno) {
        0 => io::Error::other("the private network is gone"),
        code => io::Error::from_raw_os_error(code),
    })
}
