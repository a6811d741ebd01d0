//! What a service has answered to each read, for `staleRead` to repeat.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use brownout_base::lock;
use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::MAX_ENTRIES;

const MAX_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub(crate) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
}

/// Each with a digest of its request and when it was first given, the oldest first.
#[derive(Default)]
pub(crate) struct Answers(Mutex<VecDeque<(u64, Duration, Answer)>>);

impl Answers {
    pub fn note(&self, request: u64, now: Duration, answer: Answer) {
        let mut all = lock(&self.0);
        let latest = all.iter().rfind(|(asked, ..)| *asked == request);
        if latest.is_some_and(|(.., it)| (it.status, &it.body) == (answer.status, &answer.body)) {
            return;
        }
        all.push_back((request, now, answer));
        let mut bytes: usize = all.iter().map(|(.., it)| it.body.len()).sum();
        while bytes > MAX_BYTES || all.len() > MAX_ENTRIES {
            bytes -= all.pop_front().map_or(0, |(.., it)| it.body.len());
        }
    }

    /// The answer as of `then`, or else the earliest. With no `then`, the latest.
    pub fn previous(&self, request: u64, then: Option<Duration>) -> Option<Answer> {
        let all = lock(&self.0);
        let given = || all.iter().filter(|(asked, ..)| *asked == request);
        let in_time = given().rfind(|(_, at, _)| then.is_none_or(|then| *at <= then));
        in_time.or(given().next()).map(|(.., answer)| answer.clone())
    }
}
