//! How the sidecars of a workload's replicas, their hub and `brownout run` talk to each other.
//!
//! Roles and rules span replicas, so one server must see them all. It runs in a pod of its own, the *hub*.
//! Each replica's sidecar only leads its subject's traffic there.

use std::io;
use std::net::{IpAddr, SocketAddr};

use brownout_journal::ReplicaChange;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// It holds a [`Role`].
pub const ROLE_VARIABLE: &str = "BROWNOUT_ROLE";
pub const POD_IP_VARIABLE: &str = "BROWNOUT_POD_IP";
/// On the hub's pod address, for a [`Request`].
pub const HUB_PORT: u16 = 17_475;
/// On a pod's loopback: the hub's for an [`Order`], and a replica's for a [`Signal`].
pub const ORDER_PORT: u16 = 17_476;
/// The largest DNS message fits, as JSON.
const MAX_MESSAGE_BYTES: u32 = 512 << 10;

#[derive(Serialize, Deserialize)]
pub enum Role {
    Hub { secret: String, replicas: u8 },
    Replica { hub: IpAddr, pass: Pass },
}

/// Any pod can dial the hub, so a replica shows this each time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    pub secret: String,
    pub replica: u8,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// A [`Welcome`] comes once all the replicas have asked, so that they start together.
    Join,
    /// What follows goes to this listener of the hub's.
    Dial(SocketAddr),
    /// A datagram for this nameserver of the hub's, which is answered with another.
    Query(SocketAddr, Vec<u8>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Welcome {
    /// Those that sign the hub's certificates, in PEM.
    pub authorities: String,
    pub listeners: Vec<SocketAddr>,
    pub nameservers: Vec<SocketAddr>,
}

/// Each is answered with a [`Standing`].
#[derive(Serialize, Deserialize)]
pub enum Order {
    Look,
    Record { replica: u8, change: ReplicaChange },
    NoteLostLog { replica: u8 },
}

#[derive(Serialize, Deserialize)]
pub struct Standing {
    pub leader: Option<u8>,
    pub is_calm: bool,
}

/// For the subject's processes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    Freeze,
    Thaw,
    Terminate,
    Kill,
}

/// JSON after its length, so that a reader takes none of the bytes that follow.
pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    stream.write_all(&[&(json.len() as u32).to_be_bytes(), &json[..]].concat()).await
}

pub async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let length = stream.read_u32().await?;
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "the message is too long"));
    }
    let mut json = vec![0; length as usize];
    stream.read_exact(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}
