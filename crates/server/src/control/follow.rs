//! `Events` and `Await`: two ways to read the journal from a cursor.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_proto::v1;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

use super::convert::{self, duration};
use super::filter::Filter;
use super::service::Service;
use crate::{Entry, Journal};

const BATCH: usize = 512;
const MAX_AWAITED: u32 = 1000;
const SHOWN_INSTEAD: usize = 5;
const DEFAULT_AWAIT: Duration = Duration::from_secs(60);

struct Reader {
    journal: Arc<Journal>,
    filter: Filter,
    cursor: u64,
    /// Where to stop, if it does not follow.
    end: Option<u64>,
    ready: VecDeque<Arc<Entry>>,
}

enum Read {
    Entry(Arc<Entry>),
    Missed { count: u64, up_to: u64 },
}

impl Reader {
    fn new(service: &Service, cursor: u64, filter: Filter, follow: bool) -> Result<Self, Status> {
        let latest = service.server.engine().cursor();
        if cursor > latest {
            let cause =
                format!("the cursor {cursor} is beyond the journal's latest event, {latest}");
            return Err(Error::invalid(cause, "use a cursor that this server gave, or 0").into());
        }
        Ok(Self {
            journal: service.server.journal().clone(),
            filter,
            cursor,
            end: (!follow).then_some(latest),
            ready: VecDeque::new(),
        })
    }

    async fn next(&mut self) -> Option<Read> {
        while self.ready.is_empty() && self.end.is_none_or(|end| self.cursor < end) {
            self.journal.grown_past(self.cursor).await;
            tokio::task::yield_now().await;
            let (missed, entries) = self.journal.read(self.cursor, BATCH);
            let up_to = self.cursor + missed;
            self.cursor = entries.last().map_or(up_to, |last| last.record.seq);
            self.ready.extend(entries.into_iter().filter(|entry| self.filter.passes(entry)));
            if missed > 0 {
                return Some(Read::Missed { count: missed, up_to });
            }
        }
        self.ready.pop_front().map(Read::Entry)
    }
}

pub(super) fn events(
    service: &Service,
    request: v1::EventsRequest,
    permit: OwnedSemaphorePermit,
) -> Result<BoxStream<'static, Result<v1::EventsResponse, Status>>, Status> {
    let filter = Filter::new(service, request.filter.unwrap_or_default())?;
    let reader = Reader::new(service, request.cursor, filter, request.follow)?;
    let next = move |(mut reader, permit): (Reader, OwnedSemaphorePermit)| async move {
        let (entry, missed) = match reader.next().await? {
            Read::Entry(entry) => (entry, 0),
            Read::Missed { count, up_to } => {
                (Arc::new(reader.journal.stand_in_for_missed(count, up_to)), count)
            }
        };
        let json = request
            .with_json
            .then(|| serde_json::to_string(&entry.record).ok())
            .flatten()
            .unwrap_or_default();
        let event = v1::Event { missed, ..convert::event(&entry, reader.journal.began()) };
        Some((Ok(v1::EventsResponse { event: Some(event), json }), (reader, permit)))
    };
    Ok(stream::unfold((reader, permit), next).boxed())
}

pub(super) async fn await_events(
    service: &Service,
    request: v1::AwaitRequest,
) -> Result<v1::AwaitResponse, Status> {
    if request.count > MAX_AWAITED {
        return Err(Error::invalid(
            format!("`count` is over the limit of {MAX_AWAITED}"),
            "await them in parts",
        )
        .into());
    }
    let wanted = request.count.max(1) as usize;
    let timeout = duration("timeout", request.timeout)?.unwrap_or(DEFAULT_AWAIT);
    let filter = request.filter.unwrap_or_default();
    let any_response = v1::EventFilter { target: filter.target.clone(), ..Default::default() };
    let any_response = Filter::new(service, any_response)?.or_only_responses();
    let filter = Filter::new(service, filter)?.or_only_responses();
    let mut reader = Reader::new(service, request.cursor, filter, true)?;
    let mut events = Vec::new();
    let mut missed = 0;
    let gather = async {
        while events.len() < wanted {
            match reader.next().await {
                Some(Read::Entry(entry)) => {
                    events.push(convert::event(&entry, reader.journal.began()))
                }
                Some(Read::Missed { count, .. }) => missed += count,
                None => break,
            }
        }
    };
    if tokio::time::timeout(timeout, gather).await.is_err() {
        let unread = if missed > 0 {
            format!("; {missed} events were too old to be read")
        } else {
            String::new()
        };
        let waited = humantime::format_duration(timeout);
        return Err(Status::deadline_exceeded(format!(
            "{} of {wanted} matching events came within {waited}{unread}{}",
            events.len(),
            latest(&reader.journal, request.cursor..reader.cursor, &any_response)
        )));
    }
    Ok(v1::AwaitResponse {
        cursor: events.last().map_or(request.cursor, |last| last.cursor),
        events,
    })
}

/// What came instead of the awaited events.
fn latest(journal: &Journal, cursors: Range<u64>, filter: &Filter) -> String {
    let from = cursors.start.max(cursors.end.saturating_sub(BATCH as u64));
    let (_, entries) = journal.read(from, BATCH);
    let responses: Vec<_> = entries.iter().filter(|entry| filter.passes(entry)).collect();
    let shown = &responses[responses.len().saturating_sub(SHOWN_INSTEAD)..];
    let lines: String = shown.iter().map(|entry| format!("\n  {}", entry.summary())).collect();
    match shown {
        [] if from == cursors.start => "; no response came at all".into(),
        [] => String::new(),
        _ => format!("; the last responses were:{lines}"),
    }
}
