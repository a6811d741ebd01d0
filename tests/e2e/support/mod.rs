//! What the tests share.

mod brownout;
mod cluster;
mod guide;
mod host;
mod node;
mod origin;
mod process;

use std::ffi::OsStr;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use brownout::{BROWNOUT, Serve, Verdict, brownout, judge};
pub use cluster::{Cluster, Etcd, Pki, Proxied, kubectl};
pub use guide::{assert_shows, code_blocks, follow, reader_in};
pub use host::{Home, NOBODY, Peer, in_host, nameserver, ruleset, sh};
pub use node::Node;
pub use origin::{dial, echo_server, http_origin, roundtrip};
pub use process::{Ran, Run, Running};
use tempfile::TempDir;

/// Only a test that is going to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

pub fn tool_folders() -> [PathBuf; 5] {
    [".tools/bin", ".tools/venv/bin", ".tools/assets", ".tools/cluster/bin", ".tools/conda/bin"]
        .map(|folder| repository().join(folder))
}

/// A program that sees the test tools, and neither the user's cluster nor their settings.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let path = std::env::var_os("PATH").unwrap();
    let mut command = Command::new(program);
    command.env(
        "PATH",
        std::env::join_paths(tool_folders().into_iter().chain(std::env::split_paths(&path)))
            .unwrap(),
    );
    command
        .env("KUBECONFIG", "/nonexistent")
        .env("KUBECACHEDIR", "/dev/null")
        .env("KUBEBUILDER_ASSETS", &tool_folders()[2]);
    command
        .env("NO_PROXY", "*")
        .env("no_proxy", "*")
        .env_remove("BROWNOUT_CONTROL")
        .env_remove("BROWNOUT_TOKEN");
    command
}

/// Splits `line` at spaces, so it suits arguments that have none.
pub fn words(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = command(words.next().unwrap());
    command.args(words);
    command
}

pub fn example(name: &str) -> String {
    Path::new(BROWNOUT).with_file_name("examples").join(name).display().to_string()
}

pub fn example_operator() -> String {
    example("operator")
}

pub fn subject_file(name: &str) -> String {
    repository().join("tests/subjects").join(name).display().to_string()
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }
}

/// A port for a server that cannot pick its own. It lies below the range that the kernel hands
/// out, and a lock that lasts as long as this process keeps other test runs from it.
pub fn free_address() -> SocketAddr {
    let claim = |port: u16| {
        let lock = UdpSocket::bind(("127.0.0.1", port + 10_000)).ok()?;
        let address = TcpListener::bind(("127.0.0.1", port)).ok()?.local_addr().ok()?;
        UdpSocket::bind(address).ok()?;
        std::mem::forget(lock);
        Some(address)
    };
    (12_000..22_000).find_map(claim).unwrap()
}

/// Polls for what has no event to wait for.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Whether the test can go on. Lacking a privilege is said aloud, and in CI it is a failure.
pub fn privileged(granted: bool, privilege: &str) -> bool {
    if !granted {
        assert!(std::env::var_os("CI").is_none(), "this test needs {privilege}");
        // Past the test harness, which hides what passing tests print.
        let notice = format!(
            "SKIPPED {}: it needs {privilege}\n",
            std::thread::current().name().unwrap_or_default()
        );
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }
    granted
}

pub fn counts_dials() -> bool {
    privileged(brownout_net::DialCounter::is_available(), "CAP_NET_RAW")
}

/// A profile of one rule, with no expectation to wait for.
pub fn rule(target: &str, keys: &str) -> String {
    format!("faults: [{{name: fault, target: {target}, {keys}}}]")
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, wanted: &str) {
    assert!(text.as_ref().contains(wanted), "`{wanted}` is not in:\n{}", text.as_ref());
}
