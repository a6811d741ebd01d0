//! Cuts a stream into whole messages, so that faults act between them.

use bytes::{Bytes, BytesMut};

/// A longer message cannot be inspected. It and the rest of its stream pass through as they are.
pub(crate) const MAX_MESSAGE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    /// JSON values, each ended by a newline.
    Lines,
    /// A four-byte length, then a protobuf message.
    LengthPrefixed,
    /// A flag byte, a four-byte length, then a protobuf message.
    Grpc,
    /// A server's WebSocket frames.
    WebSocket,
    /// No known boundaries.
    Opaque,
}

pub(crate) struct Framer {
    framing: Framing,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no newline.
    scanned: usize,
}

/// A whole message as it was on the wire.
#[derive(Clone, Debug)]
pub(crate) struct Framed {
    pub wire: Bytes,
    /// Where the payload starts. `None` for bytes that are not a message to inspect.
    payload_at: Option<usize>,
}

impl Framed {
    pub fn payload(&self) -> Option<&[u8]> {
        self.wire.get(self.payload_at?..)
    }
}

const WEBSOCKET_FINAL: u8 = 0x80;
const WEBSOCKET_TEXT: u8 = WEBSOCKET_FINAL | 1;
const WEBSOCKET_BINARY: u8 = WEBSOCKET_FINAL | 2;
pub(crate) const WEBSOCKET_CLOSE: u8 = WEBSOCKET_FINAL | 8;
/// A close frame with the status "normal".
pub(crate) const WEBSOCKET_GOODBYE: Bytes = Bytes::from_static(&[WEBSOCKET_CLOSE, 2, 0x03, 0xe8]);

impl Framer {
    pub fn new(framing: Framing) -> Self {
        Self { framing, buffer: BytesMut::new(), scanned: 0 }
    }

    pub fn framing(&self) -> Framing {
        self.framing
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn next(&mut self) -> Option<Framed> {
        let measured = self.measure();
        if measured.map_or(self.buffer.len(), |(_, length)| length) > MAX_MESSAGE_BYTES {
            self.framing = Framing::Opaque;
        }
        if self.framing == Framing::Opaque {
            return self.rest();
        }
        let (payload_at, length) = measured.filter(|(_, length)| *length <= self.buffer.len())?;
        self.scanned = 0;
        let wire = self.buffer.split_to(length).freeze();
        if self.buffer.is_empty() {
            // An idle stream should not keep the room that its largest message needed.
            self.buffer = BytesMut::new();
        }
        Some(Framed { wire, payload_at })
    }

    /// What is left of a message that the stream ended in.
    pub fn rest(&mut self) -> Option<Framed> {
        Some(Framed { wire: std::mem::take(&mut self.buffer).freeze(), payload_at: None })
            .filter(|rest| !rest.wire.is_empty())
    }

    /// Where the first message's payload starts, and its whole length.
    fn measure(&mut self) -> Option<(Option<usize>, usize)> {
        let number = |range: std::ops::Range<usize>| {
            let value = self
                .buffer
                .get(range)?
                .iter()
                .fold(0u64, |value, byte| value << 8 | u64::from(*byte));
            Some(usize::try_from(value).unwrap_or(usize::MAX))
        };
        let (header, length, readable) = match self.framing {
            Framing::Opaque => return None,
            Framing::Lines => {
                let newline = self.buffer[self.scanned..]
                    .iter()
                    .position(|byte| *byte == b'\n')
                    .map(|at| self.scanned + at);
                self.scanned = newline.unwrap_or(self.buffer.len());
                (0, newline? + 1, true)
            }
            Framing::LengthPrefixed => (4, number(0..4)?, true),
            Framing::Grpc => (5, number(1..5)?, self.buffer[0] == 0),
            Framing::WebSocket => {
                let (header, length) = match number(1..2)? & 0x7f {
                    126 => (4, number(2..4)?),
                    127 => (10, number(2..10)?),
                    short => (2, short),
                };
                (header, length, matches!(self.buffer[0], WEBSOCKET_TEXT | WEBSOCKET_BINARY))
            }
        };
        Some((readable.then_some(header), length.saturating_add(header)))
    }
}

impl Framing {
    /// Puts `payload` on the wire. Over WebSocket, JSON travels as text.
    pub fn frame(self, payload: &[u8]) -> Bytes {
        let length = payload.len();
        let mut wire = match self {
            Self::Lines | Self::Opaque => Vec::new(),
            Self::LengthPrefixed => (length as u32).to_be_bytes().to_vec(),
            Self::Grpc => [&[0][..], &(length as u32).to_be_bytes()].concat(),
            Self::WebSocket => {
                let kind =
                    if payload.starts_with(b"{") { WEBSOCKET_TEXT } else { WEBSOCKET_BINARY };
                match u16::try_from(length) {
                    Ok(short @ ..126) => vec![kind, short as u8],
                    Ok(medium) => [&[kind, 126][..], &medium.to_be_bytes()].concat(),
                    Err(_) => [&[kind, 127][..], &(length as u64).to_be_bytes()].concat(),
                }
            }
        };
        wire.extend_from_slice(payload);
        wire.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FRAMINGS: [Framing; 4] =
        [Framing::Lines, Framing::LengthPrefixed, Framing::Grpc, Framing::WebSocket];

    fn cut_up(framing: Framing, wire: &[u8], piece: usize) -> Vec<Framed> {
        let mut framer = Framer::new(framing);
        let mut messages = Vec::new();
        for piece in wire.chunks(piece) {
            framer.push(piece);
            messages.extend(std::iter::from_fn(|| framer.next()));
        }
        messages.extend(framer.rest());
        messages
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn messages_come_back_whole_however_they_arrive(lengths in prop::collection::vec(prop_oneof![0..200usize, 65_500..65_600usize], 1..5), piece in 1..3000usize) {
            let payloads: Vec<_> = lengths.iter().map(|length| format!("{}\n", "x".repeat(*length)).into_bytes()).collect();
            for framing in FRAMINGS {
                let wire: Vec<u8> = payloads.iter().flat_map(|payload| framing.frame(payload)).collect();
                let found: Vec<_> = cut_up(framing, &wire, piece).iter().map(|message| message.payload().unwrap().to_vec()).collect();
                prop_assert_eq!(&found, &payloads);
            }
        }

        #[test]
        fn no_byte_of_any_stream_is_lost(wire in prop::collection::vec(any::<u8>(), 0..400), piece in 1..50usize) {
            for framing in FRAMINGS {
                let passed: Vec<u8> = cut_up(framing, &wire, piece).into_iter().flat_map(|message| message.wire).collect();
                prop_assert_eq!(&passed, &wire);
            }
        }
    }

    #[test]
    fn an_oversized_message_is_passed_on_without_waiting_for_it() {
        let mut framer = Framer::new(Framing::LengthPrefixed);
        framer.push(&[0x7f, 0, 0, 0, 1]);
        assert_eq!(framer.next().unwrap().wire.len(), 5);
        assert_eq!(framer.framing(), Framing::Opaque);
    }
}
