//! The two small processes that are inside: one makes the namespaces, and one joins them to become the subject.
//!
//! Both must be called while the process has one thread.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::sched::{CloneFlags, setns, unshare};
use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{getegid, geteuid};
use socket2::Socket;

use super::{Root, while_doing};

/// Makes the namespaces, puts each file in the place of another, and serves sockets until standard input ends.
pub fn hold(replacements: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    let private = CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS;
    let uid = geteuid().as_raw();
    let gid = getegid().as_raw();
    // In a user namespace, root would lose its rights to other users' files.
    if !crate::linux::capture::has_privilege() || unshare(private).is_err() {
        unshare(private | CloneFlags::CLONE_NEWUSER)
            .map_err(while_doing("make a user namespace"))?;
        for (file, text) in [
            ("setgroups", "deny".into()),
            ("uid_map", format!("{uid} {uid} 1")),
            ("gid_map", format!("{gid} {gid} 1")),
        ] {
            std::fs::write(format!("/proc/self/{file}"), text)
                .map_err(while_doing("keep the user id in a user namespace"))?;
        }
    }
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .map_err(while_doing("use a mount namespace"))?;
    for (file, place) in replacements {
        mount_bind(file, place).map_err(while_doing(format!("replace {}", place.display())))?;
    }
    let mut line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    line.write_all(&[0])?;
    let mut request = [[0; 4]; 3];
    while line.read_exact(request.as_flattened_mut()).is_ok() {
        let [domain, kind, protocol] = request.map(i32::from_ne_bytes);
        let socket = Socket::new(domain.into(), kind.into(), Some(protocol.into()));
        let errno = socket.as_ref().err().and_then(io::Error::raw_os_error).unwrap_or(0);
        let descriptors: Vec<_> = socket.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(&line, &[IoSlice::new(&errno.to_ne_bytes())], &mut control, SendFlags::empty())?;
    }
    Ok(())
}

/// Joins the namespaces of `holder`, and becomes `program`. It returns only on failure.
pub fn enter(
    holder: u32,
    root: Option<Root>,
    program: &OsString,
    arguments: &[OsString],
) -> io::Result<()> {
    let folder = std::env::current_dir()?;
    let path = |kind: &str| format!("/proc/{holder}/ns/{kind}");
    let is_foreign = |kind: &&str| {
        std::fs::read_link(path(kind)).ok()
            != std::fs::read_link(format!("/proc/self/ns/{kind}")).ok()
    };
    let namespaces: Vec<_> = ["user", "net", "mnt"]
        .into_iter()
        .filter(is_foreign)
        .map(|kind| File::open(path(kind)))
        .collect::<Result<_, _>>()?;
    for namespace in namespaces {
        setns(namespace, CloneFlags::empty()).map_err(while_doing("enter the private network"))?;
    }
    root.iter().try_for_each(Root::enter)?;
    std::env::set_current_dir(folder)?;
    Err(Command::new(program).args(arguments).exec())
}
