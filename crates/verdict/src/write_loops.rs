//! Writes that follow each other closely. A rehearsal and `rests` tell a loop in the same way.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_journal::Call;
use brownout_profiles::Effect;

/// A longer pause ends a streak.
pub(crate) const PAUSE: Duration = Duration::from_secs(1);

/// By what makes two writes the same one.
#[derive(Default)]
pub struct Streaks<K>(BTreeMap<K, Streak>);

#[derive(Clone, Copy)]
pub struct Streak {
    began: Duration,
    latest: Duration,
    repeats: u32,
}

impl<K: Ord> Streaks<K> {
    /// Gives the streak that this write belongs to.
    pub fn extend(&mut self, write: K, now: Duration) -> &mut Streak {
        self.0.retain(|_, streak| now < streak.latest + PAUSE);
        let streak =
            self.0.entry(write).and_modify(|it| it.repeats += 1).or_insert(Streak::at(now));
        streak.latest = now;
        streak
    }

    pub(crate) fn unbroken(&self, now: Duration) -> impl Iterator<Item = &Streak> {
        self.0.values().filter(move |streak| now < streak.latest + PAUSE)
    }
}

impl Streak {
    pub(crate) fn at(now: Duration) -> Self {
        Self { began: now, latest: now, repeats: 0 }
    }

    pub fn length(&self) -> Duration {
        self.latest - self.began
    }

    /// In writes a second.
    pub fn rate(&self) -> f64 {
        f64::from(self.repeats) / self.length().max(PAUSE).as_secs_f64()
    }
}

/// What a write has in common with the same write to another object. A read has none.
pub fn kind_of_write(call: &Call) -> Option<String> {
    let is_write = call.writes_work() || call.effect().is_some_and(|it| it != Effect::Read);
    is_write.then(|| {
        let verb = call.verb.as_ref().or(call.operation.as_ref()).or(call.method.as_ref());
        let parts = [verb, call.resource.as_ref(), call.subresource.as_ref()];
        let parts = parts.into_iter().flatten().map(String::as_str);
        format!("{} on {}", Vec::from_iter(parts).join(" "), call.target)
    })
}
