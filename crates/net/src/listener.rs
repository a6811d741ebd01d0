//! A TCP listener that can refuse dials, or ignore them, and keep its port meanwhile.

use std::collections::VecDeque;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::sync::{Arc, Mutex};

use socket2::{Domain, Socket, Type};
use tokio::io::unix::AsyncFd;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::mode::Demands;
use crate::socket::watch_readable;
use crate::{Mode, Network, lock, set_silent};

const BACKLOG: i32 = 4096;

pub struct Listener {
    address: SocketAddr,
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

struct State {
    /// Only the portable way of refusing goes without one.
    socket: Option<Arc<Socket>>,
    demands: Demands,
    mode: Mode,
    /// Connections that were complete just before a refusal began, which would have reset them.
    rescued: VecDeque<(Socket, socket2::SockAddr)>,
}

impl Listener {
    pub fn bind(network: &Network, address: SocketAddr) -> io::Result<Arc<Self>> {
        // Linux takes back a port that it chose as soon as the socket stops listening, so ask for it by number.
        let chosen = bound(network, address)?;
        let address = chosen.local_addr()?.as_socket().unwrap_or(address);
        let socket = if cfg!(target_os = "linux") { bound(network, address)? } else { chosen };
        socket.listen(BACKLOG)?;
        let state = State {
            socket: Some(Arc::new(socket)),
            demands: Demands::default(),
            mode: Mode::Open,
            rescued: VecDeque::new(),
        };
        Ok(Arc::new(Self { address, state: Mutex::new(state), changed: watch::Sender::new(()) }))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// In force on return.
    pub fn set_fault(&self, mode: Mode) -> io::Result<()> {
        self.update(|demands| demands.fault = mode)
    }

    /// Refuses as long as the upstream does, unless a fault says otherwise.
    pub fn set_upstream_down(&self, down: bool) -> io::Result<()> {
        self.update(|demands| demands.upstream_down = down)
    }

    fn update(&self, change: impl FnOnce(&mut Demands)) -> io::Result<()> {
        let mut state = lock(&self.state);
        change(&mut state.demands);
        let mode = state.demands.mode();
        if mode != state.mode {
            match mode {
                Mode::Refusing => state.stop_listening()?,
                _ => state.listen(self.address, mode == Mode::Silent)?,
            }
            state.mode = mode;
            self.changed.send_replace(());
        }
        Ok(())
    }

    /// The accepting side. There should be only one.
    pub fn acceptor(self: &Arc<Self>) -> Acceptor {
        Acceptor { listener: self.clone(), changed: self.changed.subscribe(), registration: None }
    }
}

fn accept(listener: &Socket) -> io::Result<(Socket, socket2::SockAddr)> {
    #[cfg(target_os = "linux")]
    return listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
    #[cfg(not(target_os = "linux"))]
    listener.accept().and_then(|accepted| accepted.0.set_nonblocking(true).map(|()| accepted))
}

fn bound(network: &Network, address: SocketAddr) -> io::Result<Socket> {
    let socket = network.socket(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() && address.ip().is_unspecified() {
        socket.set_only_v6(false)?;
    }
    // Accepted sockets inherit it.
    socket.set_tcp_nodelay(true)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

impl State {
    fn stop_listening(&mut self) -> io::Result<()> {
        let Some(socket) = &self.socket else { return Ok(()) };
        self.rescued.extend(std::iter::from_fn(|| accept(socket).ok()).take(BACKLOG as usize));
        if cfg!(target_os = "linux") {
            // With SO_REUSEADDR left on, another socket could take the port while this one is not listening.
            socket.set_reuse_address(false)?;
            socket.shutdown(Shutdown::Read)
        } else {
            self.socket = None;
            Ok(())
        }
    }

    fn listen(&mut self, address: SocketAddr, silent: bool) -> io::Result<()> {
        let socket = match &self.socket {
            Some(socket) => socket,
            None => self.socket.insert(Arc::new(bound(&Network::default(), address)?)),
        };
        set_silent(socket, silent)?;
        // Lets it share the port with its own earlier connections.
        socket.set_reuse_address(true)?;
        socket.listen(BACKLOG)
    }
}

pub struct Acceptor {
    listener: Arc<Listener>,
    changed: watch::Receiver<()>,
    registration: Option<AsyncFd<Arc<Socket>>>,
}

impl Acceptor {
    /// Fails only when the process runs short of something, such as descriptors.
    pub async fn accept(&mut self) -> io::Result<(TcpStream, SocketAddr)> {
        self.accept_for(&Handle::current()).await
    }

    /// The same, for a task on `runtime` to use.
    pub async fn accept_for(&mut self, runtime: &Handle) -> io::Result<(TcpStream, SocketAddr)> {
        loop {
            let Some((socket, peer)) = self.next_socket().await? else { continue };
            if let Some(peer) = peer.as_socket() {
                let _on_that_runtime = runtime.enter();
                return Ok((TcpStream::from_std(socket.into())?, peer));
            }
        }
    }

    async fn next_socket(&mut self) -> io::Result<Option<(Socket, socket2::SockAddr)>> {
        {
            let mut state = lock(&self.listener.state);
            if let Some(rescued) = state.rescued.pop_front() {
                return Ok(Some(rescued));
            }
            if let (None, Some(socket), Mode::Open | Mode::Silent) =
                (&self.registration, &state.socket, state.mode)
            {
                self.registration = Some(watch_readable(socket.clone())?);
            }
        }
        let accepted = async {
            let Some(registration) = &self.registration else {
                return std::future::pending().await;
            };
            registration
                .readable()
                .await?
                .try_io(|socket| accept(socket.get_ref()))
                .map_or(Ok(None), |result| result.map(Some))
        };
        let result = tokio::select! {
            biased;
            _ = self.changed.changed() => None,
            result = accepted => Some(result),
        };
        match result {
            Some(Err(error))
                if matches!(
                    error.kind(),
                    io::ErrorKind::InvalidInput | io::ErrorKind::ConnectionAborted
                ) => {}
            Some(result) => return result,
            None => {}
        }
        // tokio remembers a shutdown as readiness for ever, and would spin: register afresh.
        self.registration = None;
        Ok(None)
    }
}
