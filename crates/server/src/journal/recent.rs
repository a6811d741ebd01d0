//! The latest records, for readers that follow the journal. A slow reader misses some; it never holds traffic up.

use std::collections::VecDeque;
use std::sync::Arc;

use brownout_journal::{Call, Event, Record};

const MAX_BYTES: usize = 32 << 20;
/// Roughly what a record costs, with its share of a call.
const RECORD_BYTES: usize = 512;

/// A record, with the call that it is about.
pub struct Entry {
    pub record: Record,
    pub call: Option<Arc<Call>>,
}

impl Entry {
    pub fn summary(&self) -> String {
        brownout_report::record_summary(&self.record.event, self.call.as_deref())
    }
}

#[derive(Default)]
pub(super) struct Recent {
    entries: VecDeque<Arc<Entry>>,
    bytes: usize,
}

impl Recent {
    pub fn push(&mut self, entry: Entry) {
        self.bytes += weight(&entry);
        self.entries.push_back(Arc::new(entry));
        while self.bytes > MAX_BYTES {
            self.bytes -= self.entries.pop_front().map_or(self.bytes, |oldest| weight(&oldest));
        }
    }

    pub fn after(&self, cursor: u64, most: usize) -> (u64, Vec<Arc<Entry>>) {
        let forgotten = self.entries.front().map_or(0, |oldest| oldest.record.seq - 1);
        let start = usize::try_from(cursor.saturating_sub(forgotten))
            .unwrap_or(usize::MAX)
            .min(self.entries.len());
        (
            forgotten.saturating_sub(cursor),
            self.entries.range(start..).take(most).cloned().collect(),
        )
    }
}

fn weight(entry: &Entry) -> usize {
    let text = match entry.record.event.timeless() {
        Event::SubjectOutput { line, .. } => line.len(),
        Event::Request { call, .. } => [&call.path, &call.name, &call.user_agent]
            .into_iter()
            .flatten()
            .chain(&call.keys)
            .map(String::len)
            .sum(),
        _ => 0,
    };
    RECORD_BYTES + text
}
