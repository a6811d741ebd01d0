//! The `tcp` data plane: bytes in both directions, with half-close and resets passed on.

use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};

use brownout_base::lock;
use brownout_journal::Reply;
use brownout_net::{Broken, Relay, close_write, reset_on_close, write_all};
use brownout_profiles::Fault;
use brownout_profiles::faults::Direction;
use brownout_rules::{Hit, delay};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::Instant;

use crate::connection::{Ending, Link, Pacer, Plane};
use crate::faults::cut;

const CHUNK_BYTES: usize = 64 << 10;
/// What `latency` may have on its way in one direction of one connection. Past it, the sender waits.
const DELAYED_BYTES: usize = 48 << 20;
/// The same, for all connections together. Past it, each has two chunks on their way.
static ALL_DELAYED_BYTES: Semaphore = Semaphore::const_new(256 << 20);
/// So that tiny chunks cannot hold far more memory than their bytes.
const CHUNK_OVERHEAD: usize = 256;

pub struct TcpPlane;

impl Plane for TcpPlane {
    async fn serve(&self, client: Arc<Link>, upstream: TcpStream) -> Ending {
        let health = Mutex::default();
        let half = |towards, source, sink| Half {
            link: &client,
            health: &health,
            towards,
            source,
            sink,
            moved: 0,
        };
        let mut requests = half(Direction::Upstream, client.socket(), &upstream);
        let mut replies = half(Direction::Downstream, &upstream, client.socket());
        let ending = tokio::try_join!(requests.run(), replies.run())
            .map_or_else(|ending| *ending, |_| Ending::Finished);
        if matches!(ending, Ending::Reset(_)) {
            reset_on_close(&upstream);
        }
        ending
    }
}

/// Which directions have carried bytes since the rules last changed.
#[derive(Default)]
struct Health {
    version: u64,
    carried: [bool; 2],
}

struct Half<'a> {
    link: &'a Link,
    health: &'a Mutex<Health>,
    towards: Direction,
    source: &'a TcpStream,
    sink: &'a TcpStream,
    moved: u64,
}

/// Bytes on their way through a fault, or the source's end.
struct Chunk<'a> {
    bytes: io::Result<Vec<u8>>,
    read_at: Instant,
    hits: Vec<Hit>,
    _room: [Option<SemaphorePermit<'a>>; 2],
}

impl Half<'_> {
    async fn run(&mut self) -> Result<(), Box<Ending>> {
        // The rules under which this direction has been found free of faults, and has shown that it works.
        let mut relay = Relay::default();
        let mut clear_under = None;
        loop {
            poll_fn(|cx| self.source.poll_read_ready(cx))
                .await
                .map_err(|error| self.broken(Broken::Source(error)))?;
            let version = Some(self.link.flow().target().rules_version());
            if clear_under != version {
                if self.is_faulted() {
                    if Box::pin(self.run_faulted()).await? {
                        break;
                    }
                    continue;
                }
                clear_under = version.filter(|_| self.note_bytes());
            }
            match relay
                .forward(self.source, self.sink)
                .await
                .map_err(|broken| self.broken(broken))?
            {
                Some(0) => break,
                moved => self.moved += moved.unwrap_or(0) as u64,
            }
        }
        match self.towards {
            Direction::Downstream => Box::pin(self.link.close_write()).await,
            _ => close_write(self.sink),
        }
        Ok(())
    }

    fn is_faulted(&self) -> bool {
        !self.link.shapers().is_empty()
            || (self.towards == Direction::Downstream && cut::is_facing(self.link.flow()))
    }

    /// Records that the connection works, once after each change of the rules. It does so before
    /// the bytes are passed on, because the client may exit as soon as it has them.
    /// Returns whether this direction has done its part.
    fn note_bytes(&self) -> bool {
        let mut health = lock(self.health);
        let version = self.link.flow().target().rules_version();
        if health.version != version {
            *health = Health { version, ..Health::default() };
        }
        let side = usize::from(self.towards == Direction::Downstream);
        if !health.carried[side] && brownout_net::has_bytes(self.source) {
            health.carried[side] = true;
            if health.carried == [true; 2] {
                self.link.flow().opened(Reply::OK);
            }
        }
        health.carried[side]
    }

    /// Reads ahead while earlier bytes wait, so that latency is no cap on throughput.
    /// Returns whether the source has ended; if not, the faults have.
    async fn run_faulted(&mut self) -> Result<bool, Ending> {
        let room = Semaphore::new(DELAYED_BYTES);
        let (queue, queued) = mpsc::unbounded_channel();
        let ((), (ended, moved)) =
            tokio::try_join!(self.read_ahead(queue, &room), self.write_behind(queued))?;
        self.moved = moved;
        Ok(ended)
    }

    async fn read_ahead<'a>(
        &self,
        queue: mpsc::UnboundedSender<Chunk<'a>>,
        room: &'a Semaphore,
    ) -> Result<(), Ending> {
        while self.source.readable().await.is_ok() && self.is_faulted() {
            self.note_bytes();
            let mut buffer = Vec::with_capacity(CHUNK_BYTES);
            let read = self.source.try_read_buf(&mut buffer);
            if read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                continue;
            }
            buffer.shrink_to_fit();
            let read_at = Instant::now();
            let hits = self.link.shapers();
            let is_last = buffer.is_empty();
            // Only latency needs a long queue. Under other faults, the sender should feel the slowness.
            let delayed = hits.iter().any(|hit| matches!(hit.fault(), Fault::Latency(_)));
            let share = delayed
                .then(|| {
                    ALL_DELAYED_BYTES.try_acquire_many((buffer.len() + CHUNK_OVERHEAD) as u32).ok()
                })
                .flatten();
            let weight = share.as_ref().map_or(DELAYED_BYTES / 2, SemaphorePermit::num_permits);
            let chunk = Chunk {
                bytes: read.map(|_| buffer),
                read_at,
                hits,
                _room: [share, room.acquire_many(weight as u32).await.ok()],
            };
            if queue.send(chunk).is_err() || is_last {
                break;
            }
        }
        Ok(())
    }

    async fn write_behind(
        &self,
        mut queued: mpsc::UnboundedReceiver<Chunk<'_>>,
    ) -> Result<(bool, u64), Ending> {
        let mut pacer = Pacer::new(self.towards);
        let mut moved = self.moved;
        while let Some(chunk) = queued.recv().await {
            delay(&chunk.hits, chunk.read_at, |hit| hit.latency(self.towards, moved)).await;
            let bytes = chunk.bytes.map_err(|error| self.broken(Broken::Source(error)))?;
            if bytes.is_empty() {
                return Ok((true, moved));
            }
            let cut = (self.towards == Direction::Downstream)
                .then(|| cut::decide(self.link.flow(), moved, bytes.len()))
                .flatten();
            let mut rest = &bytes[..cut.as_ref().map_or(bytes.len(), |(kept, _)| *kept)];
            while !rest.is_empty() {
                poll_fn(|cx| pacer.poll_ready(cx)).await;
                let hits = self.link.shapers();
                let piece;
                (piece, rest) = rest.split_at(pacer.allowance(&hits, rest.len()));
                write_all(self.sink, piece)
                    .await
                    .map_err(|error| self.broken(Broken::Sink(error)))?;
                pacer.moved(hits, piece.len());
            }
            if let Some((_, reply)) = cut {
                return Err(Ending::Close(reply));
            }
            moved += bytes.len() as u64;
        }
        Ok((false, moved))
    }

    fn broken(&self, broken: Broken) -> Ending {
        match (broken, self.towards) {
            (Broken::Source(error), Direction::Downstream)
            | (Broken::Sink(error), Direction::Upstream) => Ending::upstream_failed(error),
            _ => Ending::Reset(Reply::closed_by_client().with_detail("reset by the client")),
        }
    }
}
