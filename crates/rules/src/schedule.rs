//! One rule's clock and counters: a pure state machine.

use std::time::Duration;

use brownout_profiles::Rule;

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    /// When the rule's clock started: time zero, or its trigger.
    origin: Option<Duration>,
    /// When the last stage of its `during` ended.
    stages_over: Option<Duration>,
    windows_opened: u32,
    is_open: bool,
    matches: u64,
    hits: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Transition {
    Opened,
    Closed { last: bool },
}

impl Schedule {
    /// Starts the clock, once. Returns whether this call did.
    pub fn start(&mut self, now: Duration) -> bool {
        let first = self.origin.is_none();
        self.origin.get_or_insert(now);
        first
    }

    /// Starts the clock in the first stage of `during`, and stops it after the last.
    pub fn follow_stage(&mut self, rule: &Rule, stage: Option<&str>, now: Duration) {
        let Some(during) = &rule.during else { return };
        if during.iter().any(|name| Some(name.as_str()) == stage) {
            self.start(now);
        } else if self.is_started() {
            self.stages_over.get_or_insert(now);
        }
    }

    /// Opens a window that is due at time zero before the clock starts. Its length counts from then.
    pub fn open_early(&mut self, rule: &Rule) -> bool {
        let opens = self.windows_opened == 0 && starts_at_zero(rule) && rule.after.0.is_zero();
        if opens {
            self.is_open = true;
            self.windows_opened = 1;
        }
        opens
    }

    pub fn is_started(&self) -> bool {
        self.origin.is_some()
    }

    pub fn is_spent(&self, rule: &Rule) -> bool {
        rule.times.is_some_and(|times| self.hits >= times)
    }

    /// Whether the rule can never hit again.
    pub fn is_over(&self, rule: &Rule) -> bool {
        let windows = if rule.every.is_some() { rule.repeat.unwrap_or(u32::MAX) } else { 1 };
        self.is_spent(rule) || (!self.is_open && self.windows_opened >= windows)
    }

    pub fn next_transition(&self, rule: &Rule) -> Option<Duration> {
        let start_of = |window: u32| {
            Some(
                self.origin?
                    + rule.after.0
                    + rule.every.unwrap_or_default().0.saturating_mul(window),
            )
        };
        match self.is_open {
            true if rule.during.is_some() => self.stages_over,
            true => Some(start_of(self.windows_opened - 1)? + rule.length?.0),
            false if self.is_over(rule) => None,
            false => start_of(self.windows_opened),
        }
    }

    /// Makes the next transition, if it is due.
    pub fn step(&mut self, rule: &Rule, now: Duration) -> Option<Transition> {
        self.next_transition(rule).filter(|due| *due <= now)?;
        self.is_open = !self.is_open;
        if self.is_open {
            self.windows_opened += 1;
            return Some(Transition::Opened);
        }
        Some(Transition::Closed { last: self.is_over(rule) })
    }

    /// Counts one match. On a hit, returns a random number that belongs to it.
    pub fn offer(&mut self, rule: &Rule, seed: u64) -> Option<u64> {
        if self.is_spent(rule) {
            return None;
        }
        self.matches += 1;
        let rule_seed =
            rule.name.bytes().fold(mix(seed), |state, byte| mix(state ^ u64::from(byte)));
        let draw = mix(rule_seed ^ self.matches);
        if self.matches <= rule.skip.unwrap_or(0)
            || rule.probability.is_some_and(|chance| fraction(draw) >= chance)
        {
            return None;
        }
        self.hits += 1;
        Some(mix(draw))
    }
}

pub(crate) fn starts_at_zero(rule: &Rule) -> bool {
    rule.trigger.is_none() && rule.during.is_none()
}

/// SplitMix64. Written out because a seed must give the same decisions in every release.
pub(crate) fn mix(state: u64) -> u64 {
    let mut z = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// From 0 up to, but not including, 1.
pub(crate) fn fraction(draw: u64) -> f64 {
    (draw >> 11) as f64 / (1u64 << 53) as f64
}
