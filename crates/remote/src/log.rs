//! A container's log as the kubelet serves it, and which life it is of.
//!
//! The kubelet serves a current and a previous log, and does not say whose they are. Times alone
//! cannot tell: a life's start and end are rounded down, and its lines are stamped as they are read.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use brownout_base::Error;

use crate::pod::Pod;

const MAX_LINE_BYTES: usize = 64 << 10;

pub(crate) type Line = (SystemTime, String);

pub(crate) struct Log {
    lines: Vec<Line>,
    /// Once it has begun a reply, the kubelet gives a failure as a line without a time.
    is_readable: bool,
}

pub(crate) fn time(text: &str) -> Option<SystemTime> {
    let (local, offset) = text
        .strip_suffix('Z')
        .map(|local| (local, "+00:00"))
        .or_else(|| text.split_at_checked(text.len().checked_sub(6)?))?;
    let shift = Duration::from_secs(
        offset.get(1..3)?.parse::<u64>().ok()? * 3600 + offset.get(4..)?.parse::<u64>().ok()? * 60,
    );
    let local = humantime::parse_rfc3339_weak(local).ok()?;
    if offset.starts_with('-') { local.checked_add(shift) } else { local.checked_sub(shift) }
}

impl Log {
    fn parse(text: &str) -> Self {
        let stamped = |line: &str| {
            let (stamp, text) = line.split_once(' ')?;
            Some((time(stamp)?, text[..text.floor_char_boundary(MAX_LINE_BYTES)].to_owned()))
        };
        let mut lines: Vec<_> = text.lines().filter_map(stamped).collect();
        // Standard output and standard error are stamped apart.
        lines.sort_by_key(|(at, _)| *at);
        Self { is_readable: !lines.is_empty() || text.is_empty(), lines }
    }

    pub async fn read(pod: &Pod, previous: bool, since: SystemTime) -> Result<Self, Error> {
        let path = format!(
            "{}/log?timestamps=true&previous={previous}&container={}&sinceTime={}",
            pod.path(),
            pod.subject,
            humantime::format_rfc3339_seconds(since)
        );
        match pod.client.get_text(&path).await {
            Ok(text) => Ok(Self::parse(&text)),
            // The kubelet's answer for a life that it does not have.
            Err(error) if error.code() == Some(400) => Ok(Self::parse("")),
            Err(error) => Err(Error::environment(
                format!("cannot read the log of {}: {error}", pod.title()),
                "you need the right to get pods/log",
            )),
        }
    }

    pub fn after(mut self, told: SystemTime) -> Vec<Line> {
        self.lines.retain(|(at, _)| *at > told);
        self.lines
    }
}

/// What the pod's status, read after the logs, says of the life that follows one that has ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NextLife {
    Unseen,
    Running,
    Ended,
}

/// The last lines of a life that has ended, or nothing if its log is gone. `untold` lasts from the
/// last thing that was reported until no line can be its own, and `last_told` is the time of its
/// last line that was reported.
///
/// The kubelet removes a log as soon as the next life ends, which the status shows only later.
pub(crate) fn last_words(
    current: Log,
    previous: Log,
    next: NextLife,
    untold: Range<SystemTime>,
    last_told: Option<SystemTime>,
) -> Option<Vec<Line>> {
    if previous.lines.iter().any(|(at, _)| Some(*at) == last_told) {
        return Some(previous.after(untold.start));
    }
    let are_one = !previous.lines.is_empty() && previous.lines.first() == current.lines.first();
    let is_previous_kept = previous.is_readable && !are_one;
    let is_previous_empty = previous.lines.is_empty();
    let is_current_kept = current.is_readable;
    let [of_current, of_previous] = [current, previous].map(|log| log.after(untold.start));
    let earliest = of_previous.first().or(of_current.first());
    let shows_next_life = earliest.is_some_and(|(at, _)| *at >= untold.end);
    match next {
        NextLife::Unseen if !shows_next_life && of_previous.is_empty() => {
            is_current_kept.then_some(of_current)
        }
        NextLife::Unseen if !shows_next_life => Some(of_previous),
        NextLife::Unseen | NextLife::Running => is_previous_kept.then_some(of_previous),
        NextLife::Ended => (is_previous_kept && !is_previous_empty).then_some(of_previous),
    }
}

#[cfg(test)]
mod tests {
    use super::NextLife::{Ended, Running, Unseen};
    use super::*;

    #[test]
    fn log_times_may_be_in_the_nodes_zone() {
        let utc = time("2026-01-01T00:30:00.5Z");
        assert!(utc.is_some());
        assert_eq!(
            [
                time("2026-01-01T06:00:00.500+05:30"),
                time("2025-12-31T19:30:00.5-05:00"),
                time("é+1")
            ],
            [utc, utc, None]
        );
    }

    #[test]
    fn a_life_gets_its_own_log_or_is_known_to_have_lost_it() {
        let told = time("2026-01-01T00:00:00.1Z").unwrap();
        let untold = told..told + Duration::from_secs(2);
        let earlier = "2026-01-01T00:00:00.1Z earlier\n";
        let own = "2026-01-01T00:00:00.5Z own\n";
        let later = "2026-01-01T00:00:00.9Z later\n";
        let much_later = "2026-01-01T00:00:03Z much later\n";
        let removed = "unable to retrieve container logs for containerd://90c8f345";
        for (current, previous, next, expected) in [
            (own, "", Unseen, Some("own")),
            (own, earlier, Unseen, Some("own")),
            (own, removed, Unseen, Some("own")),
            (own, own, Unseen, Some("own")),
            (later, own, Unseen, Some("own")),
            ("", "", Unseen, Some("")),
            (removed, "", Unseen, None),
            (much_later, own, Unseen, Some("own")),
            (much_later, earlier, Unseen, Some("")),
            (much_later, removed, Unseen, None),
            (much_later, much_later, Unseen, None),
            (later, own, Running, Some("own")),
            (later, "", Running, Some("")),
            (later, removed, Running, None),
            (later, later, Running, None),
            (later, own, Ended, Some("own")),
            (later, removed, Ended, None),
            (later, later, Ended, None),
            ("", "", Ended, None),
        ] {
            let words =
                last_words(Log::parse(current), Log::parse(previous), next, untold.clone(), None)
                    .map(|lines| lines.into_iter().map(|(_, text)| text).collect::<String>());
            assert_eq!(words.as_deref(), expected, "{current:?} and {previous:?}");
        }
        // All of its own was told while it ran, and the status does not show the next life yet.
        let [current, previous] = [later, earlier].map(Log::parse);
        assert_eq!(last_words(current, previous, Unseen, untold, Some(told)), Some(Vec::new()));
    }
}
