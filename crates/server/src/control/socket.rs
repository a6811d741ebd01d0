//! The control service's listening socket.

use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use brownout_base::Error;
use tokio::net::UnixSocket;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::server::TcpIncoming;

use crate::targets::parse_listen;

pub(super) enum Socket {
    Tcp(TcpIncoming, SocketAddr),
    Unix(UnixListenerStream, SocketFile),
}

/// Removed when dropped.
pub(super) struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Socket {
    pub fn bind(address: &str, authenticates: bool) -> Result<Self, Error> {
        let cannot_listen = |error| Error::cannot_listen("the control service", address, &error);
        if let Some(path) = brownout_proto::unix_path(address) {
            return bind_unix(path).map_err(|error| match error.kind() {
                io::ErrorKind::AddrInUse => cannot_listen(error),
                _ => Error::invalid(
                    format!("--control {address}: {error}"),
                    "name a short path in a folder that you can write to",
                ),
            });
        }
        let address = parse_listen(address).map_err(|it| {
            Error::invalid(format!("--control: {}", it.cause), format!("{}, or unix:PATH", it.fix))
        })?;
        if !address.ip().to_canonical().is_loopback() && !authenticates {
            return Err(Error::invalid(
                format!("--control {address} would let anyone on the network inject faults"),
                "add --control-token-file, or mutual TLS with --control-cert, --control-key and --control-client-ca",
            ));
        }
        let incoming = TcpIncoming::bind(address).map_err(cannot_listen)?.with_nodelay(Some(true));
        let address = incoming.local_addr().map_err(cannot_listen)?;
        Ok(Self::Tcp(incoming, address))
    }

    pub fn address(&self) -> String {
        match self {
            Self::Tcp(_, address) => address.to_string(),
            Self::Unix(_, file) => format!("unix:{}", file.0.display()),
        }
    }
}

fn bind_unix(path: &Path) -> io::Result<Socket> {
    let is_socket = path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
    let is_abandoned = || {
        std::os::unix::net::UnixStream::connect(path)
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    };
    if is_socket && is_abandoned() {
        std::fs::remove_file(path)?;
    }
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    let file = SocketFile(path.to_owned());
    // Nobody can connect before `listen`, so the wider mode is never of use.
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o600))?;
    Ok(Socket::Unix(UnixListenerStream::new(socket.listen(1024)?), file))
}
