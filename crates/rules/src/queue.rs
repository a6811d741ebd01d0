//! Records on their way to the journal. Traffic never waits for it: past the limit, it leaves a gap.

use std::time::Duration;

use brownout_journal::{Event, Record};

const MAX_QUEUED: usize = 1 << 18;

#[derive(Default)]
pub(crate) struct Queue {
    records: Vec<Record>,
    last_seq: u64,
    overflowed: bool,
}

impl Queue {
    pub fn push(&mut self, now: Duration, event: Event) {
        let expendable = event.flow().is_some()
            || matches!(event, Event::SubjectOutput { .. } | Event::Gap { .. });
        if self.records.len() < MAX_QUEUED || !expendable {
            self.append(now, event);
        } else if !std::mem::replace(&mut self.overflowed, true) {
            let reason = format!("the journal fell {MAX_QUEUED} records behind, and dropped some");
            self.append(now, Event::Gap { target: None, reason });
        }
    }

    fn append(&mut self, now: Duration, event: Event) {
        self.last_seq += 1;
        self.records.push(Record { seq: self.last_seq, micros: now.as_micros() as u64, event });
    }

    pub fn take(&mut self) -> Vec<Record> {
        self.overflowed = false;
        // The next batch is likely as long, and growing would copy it while traffic waits.
        let next = Vec::with_capacity(self.records.len());
        std::mem::replace(&mut self.records, next)
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn last_seq(&self) -> u64 {
        self.last_seq
    }
}
