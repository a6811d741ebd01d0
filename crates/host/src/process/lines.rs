//! A child's output, line by line, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, PipeReader};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;

/// The rest of a longer line is dropped.
const MAX_LINE_BYTES: usize = 64 << 10;

pub struct Lines {
    reader: BufReader<Receiver>,
    line: Vec<u8>,
}

impl Lines {
    pub(super) fn new(pipe: PipeReader) -> io::Result<Self> {
        Ok(Self { reader: BufReader::new(Receiver::from_owned_fd(pipe.into())?), line: Vec::new() })
    }

    /// Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Option<String> {
        loop {
            let available = self.reader.fill_buf().await.unwrap_or_default();
            let newline = available.iter().position(|byte| *byte == b'\n');
            let taken = newline.map_or(available.len(), |at| at + 1);
            self.line.extend_from_slice(&available[..taken.min(MAX_LINE_BYTES - self.line.len())]);
            self.reader.consume(taken);
            if newline.is_some() || taken == 0 {
                let line = Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty())?;
                return Some(
                    String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']).to_owned(),
                );
            }
        }
    }

    /// Reads to the end, and keeps the last `count` lines that are not blank.
    pub async fn tail(mut self, count: usize) -> Vec<String> {
        let mut kept = VecDeque::new();
        while let Some(line) = self.next().await {
            kept.extend(Some(line).filter(|line| !line.trim().is_empty()));
            kept.drain(..kept.len().saturating_sub(count));
        }
        kept.into()
    }
}
