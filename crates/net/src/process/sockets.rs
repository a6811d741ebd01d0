//! A process's sockets.

use std::collections::BTreeSet;
use std::fs;

pub fn socket_inodes(pid: u32) -> BTreeSet<u64> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let inode = |entry: fs::DirEntry| {
        let link = entry.path().read_link().ok()?;
        link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    };
    descriptors.filter_map(inode).collect()
}

/// Its own ends, in TCP.
#[derive(Default)]
pub struct Ports {
    pub listening: BTreeSet<u16>,
    /// Of the connections that it has made or is making.
    pub dialing: BTreeSet<u16>,
}

impl Ports {
    pub fn of(pid: u32, inodes: &BTreeSet<u64>) -> Self {
        const ESTABLISHED: &str = "01";
        const SYN_SENT: &str = "02";
        const LISTEN: &str = "0A";
        let tables = ["tcp", "tcp6"]
            .map(|it| fs::read_to_string(format!("/proc/{pid}/net/{it}")).unwrap_or_default());
        let mut ports = Self::default();
        for line in tables.iter().flat_map(|table| table.lines()) {
            let [_, local, _, state, _, _, _, _, _, inode, ..] =
                Vec::from_iter(line.split_whitespace())[..]
            else {
                continue;
            };
            let port =
                local.rsplit_once(':').and_then(|(_, port)| u16::from_str_radix(port, 16).ok());
            let port = port.filter(|_| inode.parse().is_ok_and(|inode| inodes.contains(&inode)));
            match state {
                LISTEN => ports.listening.extend(port),
                ESTABLISHED | SYN_SENT => ports.dialing.extend(port),
                _ => {}
            }
        }
        Self { dialing: &ports.dialing - &ports.listening, ..ports }
    }
}
