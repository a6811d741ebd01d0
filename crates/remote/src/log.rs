//! A container's log as the kubelet serves it, and which life it is of.
//!
//! The kubelet serves a current and a previous log, and does not say whose they are. Times alone
//! cannot tell: a life's start and end are rounded down, and its lines are stamped as they are read.

use std::time::{Duration, SystemTime};

use brownout_base::Error;

use crate::pod::Pod;

const MAX_LINE_BYTES: usize = 64 << 10;

pub(crate) type Line = (SystemTime, String);

pub(crate) struct Log {
    lines: Vec<Line>,
    /// Once it has begun a reply, the kubelet gives a failure as a line without a time.
    is_readable: bool,
    /// The kubelet knows of no such life.
    is_absent: bool,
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
        Self { is_readable: !lines.is_empty() || text.is_empty(), is_absent: false, lines }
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
            Err(error) if error.code() == Some(400) => {
                Ok(Self { is_absent: true, ..Self::parse("") })
            }
            Err(error) => Err(Error::environment(
                format!("cannot read the log of {}: {error}", pod.title()),
                "you need the right to get pods/log",
            )),
        }
    }

    /// Whether it has a line of that very time, and so is of the life that wrote that.
    pub fn has(&self, line: Option<SystemTime>) -> bool {
        self.lines.iter().any(|(at, _)| Some(*at) == line)
    }

    pub fn goes_past(&self, told: SystemTime) -> bool {
        self.lines.last().is_some_and(|(at, _)| *at > told)
    }

    /// Nothing, if the kubelet has removed it.
    pub fn after(mut self, told: SystemTime) -> Option<Vec<Line>> {
        self.lines.retain(|(at, _)| *at > told);
        self.is_readable.then_some(self.lines)
    }
}

/// What the pod's status, read before the logs, says of the life that follows another.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum NextLife {
    Unseen,
    Running,
    Ended,
}

/// Which of the kubelet's two logs is of a life.
#[derive(Debug, PartialEq)]
pub(crate) enum Whereabouts {
    Current,
    Previous,
    /// The kubelet removes a log as soon as the next life ends.
    Gone,
    /// The status is written after the kubelet has moved on. The log may be the next life's already.
    CurrentUnlessStatusIsLate,
}

/// `previous` was read after `current`. `last_told` is the time of the life's last line that was reported.
pub(crate) fn locate(
    current: &Log,
    previous: &Log,
    is_first_life: bool,
    next: NextLife,
    last_told: Option<SystemTime>,
) -> Whereabouts {
    let are_one = !previous.lines.is_empty() && previous.lines.first() == current.lines.first();
    match next {
        _ if previous.has(last_told) => Whereabouts::Previous,
        NextLife::Unseen if previous.is_absent => Whereabouts::Current,
        NextLife::Unseen if is_first_life && !are_one => Whereabouts::Previous,
        NextLife::Unseen => Whereabouts::CurrentUnlessStatusIsLate,
        // While the kubelet waits to start a container again, both are its last life's.
        _ if are_one => Whereabouts::Gone,
        NextLife::Ended if previous.lines.is_empty() => Whereabouts::Gone,
        NextLife::Running | NextLife::Ended => Whereabouts::Previous,
    }
}

#[cfg(test)]
mod tests {
    use super::NextLife::{Ended, Running, Unseen};
    use super::Whereabouts::{Current, CurrentUnlessStatusIsLate, Gone, Previous};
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
        let told = "2026-01-01T00:00:00.1Z told\n";
        let own = "2026-01-01T00:00:00.5Z own\n";
        let later = "2026-01-01T00:00:00.9Z later\n";
        let removed = "unable to retrieve container logs for containerd://90c8f345";
        let last_told = time("2026-01-01T00:00:00.1Z");
        for (current, previous, next, expected) in [
            (later, told, Unseen, Previous),
            (later, own, Unseen, CurrentUnlessStatusIsLate),
            (later, "", Unseen, CurrentUnlessStatusIsLate),
            (later, removed, Unseen, CurrentUnlessStatusIsLate),
            (later, later, Unseen, CurrentUnlessStatusIsLate),
            (later, own, Running, Previous),
            (later, later, Running, Gone),
            (later, own, Ended, Previous),
            (later, removed, Ended, Gone),
            ("", "", Ended, Gone),
        ] {
            let found = locate(&Log::parse(current), &Log::parse(previous), false, next, last_told);
            assert_eq!(found, expected, "{current:?} and {previous:?}");
        }
        let absent = Log { is_absent: true, ..Log::parse("") };
        assert_eq!(locate(&Log::parse(own), &absent, true, Unseen, None), Current);
        assert_eq!(locate(&Log::parse(later), &Log::parse(own), true, Unseen, None), Previous);
        assert_eq!(Log::parse(removed).after(SystemTime::UNIX_EPOCH), None);
    }
}
