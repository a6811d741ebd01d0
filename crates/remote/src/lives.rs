//! Tells a sidecar what the kubelet knows of its subject: starts, exits and logs, each with its own time.
//!
//! The kubelet keeps only the last two lives, and times their starts and ends to the second.

use std::time::{Duration, SystemTime};

use brownout_base::Error;
use brownout_cluster::Fields;
use brownout_proto::v1::exit::How;
use brownout_proto::v1::subject_event::Event;
use brownout_proto::v1::{self};
use serde_json::Value;
use tokio::time::Instant;

use crate::log::{Line, Log, NextLife, Whereabouts, locate, time};
use crate::pod::Pod;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const SECOND: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(1);
/// How long the status may take to show an exit that the kubelet knows of.
const STATUS_LAG: Duration = Duration::from_secs(2);
/// Lines of the greatest length still fit in one message.
const BATCH: usize = 50;

/// The run whose subject it is.
pub(crate) trait LifeRecorder {
    /// When it was armed, and its time zero.
    async fn times(&self) -> Result<[Option<SystemTime>; 2], Error>;

    async fn record_life(&mut self, events: Vec<v1::SubjectEvent>) -> Result<(), Error>;
}

pub(crate) struct Lives<R> {
    pub recorder: R,
    pub pod: Pod,
    armed: SystemTime,
    /// The time of the last thing that was reported.
    cursor: SystemTime,
    /// The last life that was reported, by its number, and whether it has ended.
    told: Option<(u64, bool)>,
    /// The time of the last line that was reported of that life.
    last_line: Option<SystemTime>,
    has_lost_output: bool,
}

impl<R: LifeRecorder> Lives<R> {
    pub async fn new(recorder: R, pod: Pod) -> Result<Self, Error> {
        let [armed, _] = recorder.times().await?;
        let armed = armed.unwrap_or(SystemTime::UNIX_EPOCH);
        Ok(Self {
            recorder,
            pod,
            armed,
            cursor: armed,
            told: None,
            last_line: None,
            has_lost_output: false,
        })
    }

    pub async fn follow(&mut self) -> Error {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if let Err(error) = self.catch_up().await {
                return error;
            }
        }
    }

    /// What the kubelet has, each with its number.
    async fn lives(&self) -> Result<Vec<(u64, Value)>, Error> {
        let pod = self.pod.client.get(&self.pod.path()).await?.ok_or_else(|| {
            Error::environment(
                format!("the pod {} is gone", self.pod.title()),
                "keep it until the verdict is in",
            )
        })?;
        let status = pod.named("/status/containerStatuses", &self.pod.subject);
        let restarts = status["restartCount"].as_u64().unwrap_or(0);
        let last = status["lastState"]["terminated"].clone();
        let now = &status["state"];
        let present =
            [&now["running"], &now["terminated"]].into_iter().find(|state| state.is_object());
        Ok(match present {
            Some(present) => vec![(restarts.saturating_sub(1), last), (restarts, present.clone())],
            None => vec![(restarts, last)],
        })
    }

    async fn next_life(&self, number: u64) -> Result<NextLife, Error> {
        let lives = self.lives().await?;
        let mut later = lives.iter().filter(|(later, _)| *later > number).peekable();
        Ok(if later.peek().is_none() {
            NextLife::Unseen
        } else if later.any(|(_, life)| life["finishedAt"].is_string()) {
            NextLife::Ended
        } else {
            NextLife::Running
        })
    }

    /// What the status says of the next life, once it has had the time to get as far as `awaited`.
    async fn next_life_after_lag(&self, number: u64, awaited: NextLife) -> Result<NextLife, Error> {
        let deadline = Instant::now() + STATUS_LAG;
        loop {
            let is_last_look = Instant::now() >= deadline;
            let next = self.next_life(number).await?;
            if next >= awaited || is_last_look {
                return Ok(next);
            }
            tokio::time::sleep(STATUS_LAG / 20).await;
        }
    }

    /// What a life has written that was not reported yet, or nothing if its log is gone.
    async fn new_lines(&self, number: u64, has_ended: bool) -> Result<Option<Vec<Line>>, Error> {
        let mut next = if has_ended { self.next_life(number).await? } else { NextLife::Unseen };
        loop {
            let current = Log::read(&self.pod, false, self.cursor).await?;
            if current.has(self.last_line) {
                return Ok(current.after(self.cursor));
            }
            if !has_ended && !current.goes_past(self.cursor) {
                return Ok(Some(Vec::new()));
            }
            let previous = Log::read(&self.pod, true, self.cursor).await?;
            let own = match locate(&current, &previous, number == 0, next, self.last_line) {
                Whereabouts::Current => current,
                Whereabouts::Previous => previous,
                Whereabouts::Gone => return Ok(None),
                Whereabouts::CurrentUnlessStatusIsLate => {
                    next = self.next_life_after_lag(number, NextLife::Running).await?;
                    if next != NextLife::Unseen {
                        continue;
                    }
                    current
                }
            };
            return Ok(own.after(self.cursor));
        }
    }

    /// An exit in the very second of time zero is taken to have come after it.
    async fn after_time_zero(&self, ended: SystemTime) -> Result<SystemTime, Error> {
        let [_, zero] = self.recorder.times().await?;
        Ok(zero
            .map(|zero| zero + TICK)
            .filter(|at| (ended..ended + SECOND).contains(at))
            .unwrap_or(ended))
    }

    pub async fn catch_up(&mut self) -> Result<(), Error> {
        for (number, life) in &self.lives().await? {
            let number = *number;
            let at = |key: &str| life[key].as_str().and_then(time);
            let (Some(started), ended) = (at("startedAt"), at("finishedAt")) else { continue };
            // An exit in the very second of arming is taken to have come after it.
            if self.told < Some((number, true))
                && ended.is_none_or(|ended| ended + SECOND > self.armed)
            {
                self.tell(number, started, ended.map(|ended| (ended, life))).await?;
            }
        }
        Ok(())
    }

    async fn tell(
        &mut self,
        number: u64,
        started: SystemTime,
        end: Option<(SystemTime, &Value)>,
    ) -> Result<(), Error> {
        let is_new = self.told < Some((number, false));
        if is_new {
            self.last_line = None;
        }
        let lines = self.new_lines(number, end.is_some()).await?;
        if lines.is_none() {
            self.has_lost_output = true;
            // The next life has an exit to show too, and its last words.
            if is_new && self.next_life_after_lag(number, NextLife::Ended).await? == NextLife::Ended
            {
                return Ok(());
            }
        }
        let lines = lines.unwrap_or_default();
        self.last_line = lines.last().map(|(at, _)| *at).or(self.last_line);
        let mut events = Vec::new();
        if is_new {
            // The output of a life that ended unseen is lost.
            let is_whole = !self.has_lost_output
                && self.told.map_or(number == 0 || started <= self.armed, |(told, has_ended)| {
                    has_ended && told + 1 == number
                });
            events.push((started, Event::Started(v1::SubjectStarted { reports_output: is_whole })));
        }
        events.extend(lines.into_iter().map(|(at, line)| (at, Event::Output(line))));
        if let Some((ended, life)) = end {
            let ended = self.after_time_zero(ended).await?;
            let reason =
                life["reason"].as_str().filter(|reason| !matches!(*reason, "Error" | "Completed"));
            events.extend(
                reason
                    .map(|reason| (ended, Event::Output(format!("(the kubelet says: {reason})")))),
            );
            events.push((
                ended,
                Event::Exited(v1::Exit {
                    how: Some(How::Code(life["exitCode"].as_i64().unwrap_or(-1) as i32)),
                }),
            ));
        }
        self.told = Some((number, end.is_some()));
        let in_order = events.into_iter().map(|(at, event)| {
            self.cursor = self.cursor.max(at);
            v1::SubjectEvent { event: Some(event), time: Some(self.cursor.into()) }
        });
        for batch in in_order.collect::<Vec<_>>().chunks(BATCH) {
            self.recorder.record_life(batch.to_vec()).await?;
        }
        Ok(())
    }
}
