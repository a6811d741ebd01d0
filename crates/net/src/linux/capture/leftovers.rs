//! Tells a running capture from the remains of one, and removes those.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use rustix::process::{Pid, Signal, kill_process};

use super::guard::NFT_NAME;
use super::nft::{Launcher, Nft};
use super::rules::TABLE;
use crate::linux::processes;

/// The right to capture in this network namespace. The kernel takes it back when its holder dies.
pub struct Claim(#[expect(dead_code, reason = "holding it is its use")] UnixListener);

impl Claim {
    /// Fails with `AddrInUse` while another process has it.
    pub fn take() -> io::Result<Self> {
        UnixListener::bind_addr(&SocketAddr::from_abstract_name("brownout-capture")?).map(Self)
    }
}

/// Says what it removed.
pub fn remove_leftovers(_: &Claim, launcher: &Launcher) -> io::Result<Vec<String>> {
    let mut removed = Vec::new();
    for pid in orphans()? {
        if kill_process(pid, Signal::KILL).is_ok() {
            removed.push(format!("the process {} that held Brownout's rules", pid.as_raw_pid()));
        }
    }
    for _ in 0..500 {
        if orphans()?.is_empty() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    if launcher.find_nft().is_some()
        && Nft::start(launcher, &[])?.run(&[format!("delete table {TABLE}")]).is_ok()
    {
        removed.push(format!("the nftables table `{TABLE}`"));
    }
    Ok(removed)
}

/// An `nft` of ours can outlive Brownout only if it, or the guard, is frozen.
fn orphans() -> io::Result<Vec<Pid>> {
    let here = std::fs::read_link("/proc/self/ns/net")?;
    let is_ours = |pid: &u32| {
        std::fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| line == format!("{NFT_NAME}\0--interactive\0").as_bytes())
            && std::fs::read_link(format!("/proc/{pid}/ns/net")).is_ok_and(|there| there == here)
    };
    let ours = processes::all().into_iter().filter(is_ours);
    Ok(ours.filter_map(|pid| Pid::from_raw(pid as i32)).collect())
}
