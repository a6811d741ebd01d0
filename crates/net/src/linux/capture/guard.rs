//! The process between Brownout and `nft`. It passes lines on, for as long as they keep coming.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rustix::process::{Signal, chroot, getppid, kill_process};

use super::rules::{SILENCE, TABLE};
use crate::linux::socket_table::{self, TcpSocket};

/// What `ps` shows, and what `cleanup` looks for.
pub(super) const NFT_NAME: &str = "brownout-nft";

/// Runs until its standard input ends or falls silent. By then the table is gone.
pub fn guard(root: &Path, nft: &Path, listeners: &[u16]) -> io::Result<()> {
    let brownout = getppid();
    if root != Path::new("/") {
        chroot(root)?;
        std::env::set_current_dir("/")?;
    }
    let mut command = Command::new(nft);
    // With a home, it would write a history file there.
    command.arg0(NFT_NAME).arg("--interactive").env_clear().env("HOME", "/nonexistent");
    let mut nft = command.stdin(Stdio::piped()).spawn()?;
    let mut input = nft.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (sender, lines) = channel();
    std::thread::Builder::new().spawn(move || {
        io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    })?;
    let is_frozen = loop {
        match lines.recv_timeout(SILENCE) {
            Ok(line) if input.write_all(format!("{line}\n").as_bytes()).is_ok() => {}
            outcome => break matches!(outcome, Err(RecvTimeoutError::Timeout)),
        }
    };
    // Clients would wait for ever on a frozen Brownout. Their resets need the NAT that goes with the table.
    if is_frozen && getppid() == brownout {
        let _ = writeln!(input, "flush table {TABLE}");
        if let (Err(_), Some(brownout)) = (reset_clients(listeners), brownout) {
            let _ = kill_process(brownout, Signal::KILL);
        }
    }
    drop(input);
    nft.wait().map(drop)
}

/// Twice, for the clients that dialed again while the rules were on their way out.
fn reset_clients(listeners: &[u16]) -> io::Result<()> {
    for _ in 0..2 {
        std::thread::sleep(Duration::from_millis(100));
        let sockets = socket_table::list(socket_table::ESTABLISHED)?;
        sockets
            .iter()
            .filter(|socket| listeners.contains(&socket.local.port()))
            .try_for_each(TcpSocket::destroy)?;
    }
    Ok(())
}
