//! Moves bytes from one socket to another. An idle connection holds no buffer: one is borrowed
//! only when there is something to read, and bulk traffic is spliced without entering the process.

use std::io;
use std::sync::Mutex;

use tokio::io::Interest;
use tokio::net::TcpStream;

use crate::lock;

const BUFFER_BYTES: usize = 64 << 10;
const POOL_LIMIT: usize = 16;

static BUFFERS: Mutex<Vec<Box<[u8]>>> = Mutex::new(Vec::new());

/// Which side of a relay failed.
#[derive(Debug)]
pub enum Broken {
    Source(io::Error),
    Sink(io::Error),
}

/// One direction of a connection.
#[derive(Default)]
pub struct Relay {
    /// The last read filled the buffer, so more is likely waiting.
    in_bulk: bool,
}

impl Relay {
    /// Forwards what `source` has ready. `Some(0)` is its end, and `None` a false alarm.
    pub async fn forward(
        &mut self,
        source: &TcpStream,
        sink: &TcpStream,
    ) -> Result<Option<usize>, Broken> {
        tokio::task::coop::consume_budget().await;
        #[cfg(target_os = "linux")]
        if self.in_bulk
            && let Some(pipe) = splice::Pipe::borrow()
        {
            let moved = Box::pin(pipe.forward(source, sink)).await?;
            self.in_bulk = moved.is_some();
            return Ok(moved);
        }
        let mut buffer = lock(&BUFFERS).pop().unwrap_or_else(|| vec![0; BUFFER_BYTES].into());
        let read = read_ready(source, &mut buffer).map_err(Broken::Source)?;
        write_all(sink, &buffer[..read.unwrap_or(0)]).await.map_err(Broken::Sink)?;
        self.in_bulk = read == Some(BUFFER_BYTES);
        give_back(&BUFFERS, buffer);
        Ok(read)
    }
}

/// Until both have closed. A reset of one is passed on to the other.
pub async fn relay_both_ways(one: TcpStream, other: TcpStream) {
    if tokio::try_join!(pump(&one, &other), pump(&other, &one)).is_err() {
        [one, other].iter().for_each(crate::reset_on_close);
    }
}

async fn pump(source: &TcpStream, sink: &TcpStream) -> Result<(), ()> {
    let mut relay = Relay::default();
    loop {
        source.readable().await.map_err(drop)?;
        if relay.forward(source, sink).await.map_err(drop)? == Some(0) {
            crate::close_write(sink);
            return Ok(());
        }
    }
}

/// A short read has emptied the socket. Saying so spares the system call that would find out.
pub fn read_ready(source: &TcpStream, buffer: &mut [u8]) -> io::Result<Option<usize>> {
    let mut short = None;
    let read = source.try_io(Interest::READABLE, || {
        match rustix::net::recv(source, &mut *buffer, rustix::net::RecvFlags::empty())?.0 {
            length if length == 0 || length == buffer.len() => Ok(length),
            length => {
                short = Some(length);
                Err(io::ErrorKind::WouldBlock.into())
            }
        }
    });
    Ok(if_ready(read)?.or(short))
}

/// Writes through a shared reference, so that the other direction can read meanwhile.
pub async fn write_all(sink: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match if_ready(sink.try_write(bytes))? {
            Some(written) => bytes = &bytes[written..],
            None => std::future::poll_fn(|cx| sink.poll_write_ready(cx)).await?,
        }
    }
    Ok(())
}

fn if_ready(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}

fn give_back<T>(pool: &Mutex<Vec<T>>, item: T) {
    let mut pool = lock(pool);
    if pool.len() < POOL_LIMIT {
        pool.push(item);
    }
}

#[cfg(target_os = "linux")]
mod splice {
    use std::os::fd::{AsFd, OwnedFd};
    use std::sync::Mutex;

    use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
    use tokio::io::Interest;
    use tokio::net::TcpStream;

    use super::{Broken, give_back, if_ready, lock};

    const PIPE_BYTES: usize = 1 << 20;

    static PIPES: Mutex<Vec<Pipe>> = Mutex::new(Vec::new());

    pub struct Pipe {
        output: OwnedFd,
        input: OwnedFd,
    }

    impl Pipe {
        pub fn borrow() -> Option<Self> {
            lock(&PIPES).pop().or_else(|| {
                let (output, input) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
                // Past the user's quota, the default size still works.
                let _ = fcntl_setpipe_size(&input, PIPE_BYTES);
                Some(Self { output, input })
            })
        }

        /// Only an empty pipe returns to the pool: on failure or cancellation it is dropped.
        pub async fn forward(
            self,
            source: &TcpStream,
            sink: &TcpStream,
        ) -> Result<Option<usize>, Broken> {
            let filled =
                source.try_io(Interest::READABLE, || transfer(source, &self.input, PIPE_BYTES));
            let filled = if_ready(filled).map_err(Broken::Source)?;
            let mut left = filled.unwrap_or(0);
            while left > 0 {
                left -= sink
                    .async_io(Interest::WRITABLE, || transfer(&self.output, sink, left))
                    .await
                    .map_err(Broken::Sink)?;
            }
            give_back(&PIPES, self);
            Ok(filled)
        }
    }

    fn transfer(from: impl AsFd, to: impl AsFd, most: usize) -> std::io::Result<usize> {
        Ok(splice(from, None, to, None, most, SpliceFlags::MOVE | SpliceFlags::NONBLOCK)?)
    }
}
