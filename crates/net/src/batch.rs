//! Many datagrams for one system call. Where the system has no such call, a batch is one datagram.

use std::io;
use std::net::SocketAddr;

use tokio::io::Interest;
use tokio::net::UdpSocket;

const MAX_PACKET: usize = 1 << 16;
const MAX_PACKETS: usize = 32;

/// The datagrams that arrived together, each with its sender.
pub struct Inbox<S> {
    /// A slot for each. The pages that no datagram reaches cost no memory.
    slots: Vec<u8>,
    arrived: Vec<(usize, S)>,
}

impl<S> Default for Inbox<S> {
    fn default() -> Self {
        Self { slots: vec![0; MAX_PACKET * MAX_PACKETS], arrived: Vec::new() }
    }
}

impl<S> Inbox<S> {
    /// Takes as many of `packets` as it has room for, in place of what it held.
    pub fn fill(&mut self, packets: impl Iterator<Item = (Vec<u8>, S)>) {
        let copied =
            self.slots.chunks_mut(MAX_PACKET).zip(packets).map(|(slot, (packet, sender))| {
                let length = packet.len().min(MAX_PACKET);
                slot[..length].copy_from_slice(&packet[..length]);
                (length, sender)
            });
        self.arrived = copied.collect();
    }

    pub fn drain(&mut self) -> impl Iterator<Item = (&mut [u8], S)> {
        let filled = self.slots.chunks_mut(MAX_PACKET).zip(self.arrived.drain(..));
        filled.map(|(slot, (length, sender))| (&mut slot[..length], sender))
    }
}

impl Inbox<SocketAddr> {
    /// Waits for at least one datagram, and takes those that are there in place of what it held.
    pub async fn receive(&mut self, socket: &UdpSocket) -> io::Result<()> {
        let reading = || system::receive(socket, &mut self.slots);
        self.arrived = socket.async_io(Interest::READABLE, reading).await?;
        Ok(())
    }
}

/// Sends each packet to its address, or else to the socket's peer. One that fails does not stop the
/// others, and the last failure is returned.
pub async fn send_all(
    socket: &UdpSocket,
    mut packets: &[(&[u8], Option<SocketAddr>)],
) -> io::Result<()> {
    let mut result = Ok(());
    while !packets.is_empty() {
        let sent = socket.async_io(Interest::WRITABLE, || system::send(socket, packets)).await;
        packets = &packets[*sent.as_ref().unwrap_or(&1)..];
        result = sent.and(result);
    }
    result
}

#[cfg(target_os = "linux")]
mod system {
    use std::io::{self, IoSlice, IoSliceMut};
    use std::net::{Ipv4Addr, SocketAddr};
    use std::os::fd::AsRawFd;

    use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrStorage, recvmmsg, sendmmsg};
    use tokio::net::UdpSocket;

    use super::{MAX_PACKET, MAX_PACKETS};

    const NOBODY: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

    pub fn receive(socket: &UdpSocket, slots: &mut [u8]) -> io::Result<Vec<(usize, SocketAddr)>> {
        let mut slots: Vec<_> =
            slots.chunks_mut(MAX_PACKET).map(|slot| [IoSliceMut::new(slot)]).collect();
        let mut headers = MultiHeaders::<SockaddrStorage>::preallocate(MAX_PACKETS, None);
        let arrived =
            recvmmsg(socket.as_raw_fd(), &mut headers, &mut slots, MsgFlags::empty(), None)?;
        Ok(arrived.map(|it| (it.bytes, it.address.and_then(standard).unwrap_or(NOBODY))).collect())
    }

    fn standard(address: SockaddrStorage) -> Option<SocketAddr> {
        let v4 = address.as_sockaddr_in().map(|v4| SocketAddr::from(*v4));
        v4.or_else(|| address.as_sockaddr_in6().map(|v6| SocketAddr::from(*v6)))
    }

    pub fn send(socket: &UdpSocket, packets: &[(&[u8], Option<SocketAddr>)]) -> io::Result<usize> {
        let (slices, addresses): (Vec<_>, Vec<_>) = packets
            .iter()
            .map(|(packet, to)| ([IoSlice::new(packet)], to.map(SockaddrStorage::from)))
            .unzip();
        let mut headers = MultiHeaders::preallocate(packets.len(), None);
        let flags = MsgFlags::empty();
        Ok(sendmmsg(socket.as_raw_fd(), &mut headers, &slices, addresses, [], flags)?.count())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;
    use std::net::SocketAddr;

    use tokio::net::UdpSocket;

    pub fn receive(socket: &UdpSocket, slots: &mut [u8]) -> io::Result<Vec<(usize, SocketAddr)>> {
        Ok(vec![socket.try_recv_from(&mut slots[..super::MAX_PACKET])?])
    }

    pub fn send(socket: &UdpSocket, packets: &[(&[u8], Option<SocketAddr>)]) -> io::Result<usize> {
        match packets[0] {
            (packet, Some(to)) => socket.try_send_to(packet, to),
            (packet, None) => socket.try_send(packet),
        }
        .map(|_| 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_inbox_leaves_the_next_packet_where_it_was() {
        let mut packets = (0..).map(|sender: usize| (vec![7; sender], sender));
        let mut inbox = Inbox::default();
        inbox.fill(&mut packets);
        let taken: Vec<_> = inbox.drain().map(|(packet, from)| (packet.to_vec(), from)).collect();
        assert_eq!(taken.len(), MAX_PACKETS);
        assert!(taken.iter().all(|(packet, sender)| *packet == vec![7; *sender]));
        assert_eq!(packets.next().unwrap().1, MAX_PACKETS);
    }

    #[tokio::test]
    async fn a_packet_that_cannot_be_sent_stops_no_other_and_all_arrive_whole_and_in_order() {
        let sender = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let receiver = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let to = receiver.local_addr().ok();
        let wanted: Vec<_> = (0..MAX_PACKETS as u8 + 5).map(|n| vec![n; 9 * n as usize]).collect();
        let too_long = vec![0; MAX_PACKET];
        let mut packets: Vec<_> = wanted.iter().map(|packet| (&**packet, to)).collect();
        packets.insert(3, (&too_long, to));

        assert!(send_all(&sender, &packets).await.is_err());

        let mut inbox = Inbox::default();
        let mut got = Vec::new();
        while got.len() < wanted.len() {
            inbox.receive(&receiver).await.unwrap();
            for (packet, from) in inbox.drain() {
                assert_eq!(from, sender.local_addr().unwrap());
                got.push(packet.to_vec());
            }
        }
        assert_eq!(got, wanted);
    }
}
