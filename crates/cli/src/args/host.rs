//! The flags that reach into the host's network.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Args)]
#[command(next_help_heading = "Capture")]
pub struct Capturing {
    /// Divert this host's traffic to these ports. `defaults` is apiserver=6443,etcd=2379,dns=53
    #[arg(long, value_name = "NAME=PORT,...", num_args = 0..=1, value_delimiter = ',', default_missing_value = "defaults")]
    pub capture: Vec<String>,
    /// Capture only this user's traffic
    #[arg(long, requires = "capture", value_parser = clap::value_parser!(u32).range(..i64::from(u32::MAX)))]
    pub uid: Option<u32>,
    /// Capture only this cgroup's traffic, such as /system.slice/kubelet.service
    #[arg(long, value_name = "PATH", requires = "capture")]
    pub cgroup: Option<String>,
    /// Judge this systemd service as the subject. Without --uid or --cgroup, only its traffic is captured
    #[arg(long, value_name = "NAME", requires = "capture")]
    pub unit: Option<String>,
    /// Capture other hosts' dials to this one too
    #[arg(long, requires = "capture")]
    pub incoming: bool,
    /// Terminate TLS with the authorities in this folder, such as /etc/kubernetes/pki, for request-level faults
    #[arg(long, value_name = "DIR", requires = "capture")]
    pub pki: Option<PathBuf>,
    /// Reset older connections, so that they reconnect through Brownout
    #[arg(long, requires = "capture")]
    pub reset_existing: bool,
    /// When the capture ends, keep serving its verdict
    #[arg(long, requires = "capture")]
    pub stay: bool,
    /// Print the nftables rules, and change nothing
    #[arg(long, requires = "capture")]
    pub dry_run: bool,
    #[command(flatten)]
    pub host: Host,
}

#[derive(Args)]
pub struct Host {
    /// In a container: where the host's files are mounted, for its `nft`
    #[arg(long, value_name = "DIR", default_value = "/")]
    pub host_root: PathBuf,
}

/// Helper processes. They are no part of the public interface.
#[derive(Subcommand)]
pub enum Internal {
    Guard {
        root: PathBuf,
        nft: PathBuf,
        listeners: Vec<u16>,
    },
    Hold {
        files: Vec<PathBuf>,
    },
    Enter {
        #[arg(long, requires = "hostname")]
        root: Option<PathBuf>,
        #[arg(long)]
        hostname: Option<String>,
        #[arg(long, num_args = 2)]
        mount: Vec<PathBuf>,
        #[arg(long)]
        keep: Vec<PathBuf>,
        holder: u32,
        program: std::ffi::OsString,
        arguments: Vec<std::ffi::OsString>,
    },
}
