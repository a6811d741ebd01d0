//! What a profile may expect of its subject. The engine's `verdict` module judges them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Anchor, Invariant, Matcher, OneOrMany, Pattern, TimeSpan};

/// Outlasts client-go's longest back-off, 60 s, with room to reconnect.
pub const DEFAULT_WITHIN: TimeSpan = TimeSpan::seconds(75);

/// What `maxRate` may be.
pub const RATES: std::ops::RangeInclusive<f64> = 0.001..=100_000.0;

/// The options that say which traffic and which time an expectation is about.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub target: Option<&'a str>,
    pub from: Option<&'a Anchor>,
    pub after: Option<TimeSpan>,
    pub matcher: Option<&'a Matcher>,
    pub before: Option<&'a Matcher>,
    pub within: Option<TimeSpan>,
}

macro_rules! options {
    ($(#[$doc:meta])* $type:ident { $($(#[$attribute:meta])* $field:ident: $value:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct $type {
            $($(#[$attribute])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$value>,)*
            /// What reports call this expectation.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub name: Option<String>,
        }
    };
}

macro_rules! traffic_options {
    ($(#[$doc:meta])* $type:ident { $($fields:tt)* }) => {
        options!($(#[$doc])* $type {
            /// The traffic that counts.
            #[serde(rename = "match")]
            matcher: Matcher,
            $($fields)*
            /// The target whose traffic counts.
            target: String,
            /// The moment from which traffic counts.
            from: Anchor,
            /// How long after `from` traffic starts to count.
            after: TimeSpan,
        });

        impl $type {
            fn scope(&self) -> Scope<'_> {
                Scope {
                    target: self.target.as_deref(),
                    from: self.from.as_ref(),
                    after: self.after,
                    matcher: self.matcher.as_ref(),
                    ..Scope::default()
                }
            }
        }
    };
}

options!(
    /// The subject never exits or restarts.
    Survives {
        /// Exits to tolerate. The subject is started again after one.
        allow: OneOrMany<AllowedExit>,
    }
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AllowedExit {
    LostLeadership,
}

options!(
    /// A one-shot subject exits 0.
    Succeeds {
        /// The time it has, from time zero.
        within: TimeSpan,
    }
);

options!(
    /// The subject exits non-zero in time, and names the cause.
    Fails {
        /// The time it has, from time zero.
        within: TimeSpan,
        /// A regular expression that a line of its output must match.
        output: Pattern,
    }
);

options!(
    /// The subject's output has no crash signature.
    NoPanic {}
);

traffic_options!(
    /// After the last fault ends, a request succeeds and every watch is open again and stays so.
    Recovers {
        /// Defaults to 75s.
        within: TimeSpan,
    }
);

traffic_options!(
    /// What failed is tried again.
    Retries {
        /// How many repeats are needed, unless one succeeds sooner. Defaults to 1.
        at_least: u32,
        /// No number of repeats is enough.
        until_success: bool,
        /// How long after a failure its repeat may come. Defaults to 75s.
        within: TimeSpan,
    }
);

traffic_options!(
    /// While a fault lasts, repeats of the same attempt stay under a rate.
    BacksOff {
        /// Repeats per second. Defaults to 10.
        max_rate: f64,
        /// How long after the first failure any rate is tolerated. Defaults to 2s.
        grace: TimeSpan,
    }
);

traffic_options!(
    /// No repeat comes sooner than Retry-After said.
    HonorsRetryAfter {}
);

traffic_options!(
    /// A request appears in time.
    Sees {
        /// Counts from `from`. Defaults to 75s after the faults end.
        within: TimeSpan,
        /// How many may appear: inside `within` if that is set, or else until the run ends.
        at_most: u32,
    }
);

traffic_options!(
    /// After a watch ends with 410, or as `match` says, its whole collection is read again.
    ListsAgain {
        /// Counts from the watch's end, or the faults' if that is later. Defaults to 75s.
        within: TimeSpan,
    }
);

traffic_options!(
    /// Nothing is written once the subject's Lease has run out.
    StepsDown {}
);

traffic_options!(
    /// A request never appears.
    Never {
        /// Lifts the ban once this has been seen.
        before: Matcher,
    }
);

options!(
    /// A command, polled against the real cluster, exits 0 in time.
    Converges {
        /// A shell command. Params are in its environment.
        command: String,
        /// Defaults to 75s.
        within: TimeSpan,
        /// When polling starts. Defaults to when the steps and the faults are over.
        from: Anchor,
    }
);

options!(
    /// Once the faults are over, the subject acts on new work.
    Reconciles {
        /// Counts from when the work is given. Defaults to 75s.
        within: TimeSpan,
        /// The objects that the subject is meant to act on. Defaults to the run's work.
        work: String,
        /// The run may pass without it, where there is no work or the subject never acts on any.
        optional: bool,
    }
);

impl Reconciles {
    pub fn is_optional(&self) -> bool {
        self.optional == Some(true)
    }
}

options!(
    /// A command, polled against the real cluster, exits 0 every time, during the faults too.
    Holds {
        /// A shell command. Params are in its environment.
        command: String,
        /// The pause between two runs. Defaults to 1s.
        every: TimeSpan,
        /// When polling starts. Defaults to time zero.
        from: Anchor,
    }
);

options!(
    /// After each of `stages`, the cluster is as clean runs leave it.
    EndState {
        /// The states of clean runs, as `explore` or `record` wrote them.
        file: String,
        /// The time for each stage, from its start or the last hit. Defaults to 75s.
        within: TimeSpan,
        /// Ends a stage sooner, once the subject has done nothing for this long.
        idle: TimeSpan,
        /// Writes `file` instead of comparing with it.
        record: bool,
    }
);

traffic_options!(
    /// The subject does not write to one object over and over.
    Rests {
        /// Writes per second to one object, kept up for 4s. Defaults to 2.5.
        max_rate: f64,
    }
);

options!(
    /// The subject's watches, connections, threads and memory do not grow with the rounds of a fault.
    NoLeaks {}
);

options!(
    /// Healthy work does not turn unhealthy for one failed read, nor stay so once the faults are over.
    Steady {
        /// For it to be healthy again. Defaults to 75s.
        within: TimeSpan,
        /// The run may pass without it, where no work has a condition such as Ready.
        optional: bool,
    }
);

options!(
    /// An expression over the cluster's objects is true after every write.
    Always {
        expression: Invariant,
        /// The moment from which it must hold. Defaults to time zero.
        from: Anchor,
    }
);

options!(
    /// When the leader is cut off, frozen or killed, another replica takes over.
    FailsOver {
        /// Counts from the leader's trouble. Defaults to 75s.
        within: TimeSpan,
    }
);

macro_rules! expectations {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        pub enum Expectation {
            $(#[serde(rename = $name)] $variant($variant),)*
        }

        impl Expectation {
            /// The word that stands for it in a profile.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant(_) => $name,)* }
            }

            /// What reports call it.
            pub fn name(&self) -> &str {
                match self { $(Self::$variant(options) => options.name.as_deref().unwrap_or($name),)* }
            }
        }
    };
}

expectations! {
    Survives "survives",
    Succeeds "succeeds",
    Fails "fails",
    NoPanic "noPanic",
    Recovers "recovers",
    Retries "retries",
    BacksOff "backsOff",
    HonorsRetryAfter "honorsRetryAfter",
    Sees "sees",
    Never "never",
    Converges "converges",
    EndState "endState",
    Reconciles "reconciles",
    Holds "holds",
    ListsAgain "listsAgain",
    StepsDown "stepsDown",
    FailsOver "failsOver",
    Rests "rests",
    NoLeaks "noLeaks",
    Steady "steady",
    Always "always",
}

impl Expectation {
    pub fn scope(&self) -> Scope<'_> {
        match self {
            Self::Survives(_) | Self::NoPanic(_) | Self::NoLeaks(_) => Scope::default(),
            Self::Steady(Steady { within, .. }) | Self::FailsOver(FailsOver { within, .. }) => {
                Scope { within: *within, ..Scope::default() }
            }
            Self::Rests(options) => options.scope(),
            Self::Always(options) => Scope { from: options.from.as_ref(), ..Scope::default() },
            Self::Succeeds(Succeeds { within, .. }) | Self::Fails(Fails { within, .. }) => {
                Scope { within: *within, ..Scope::default() }
            }
            Self::Recovers(options) => Scope { within: options.within, ..options.scope() },
            Self::Retries(options) => Scope { within: options.within, ..options.scope() },
            Self::BacksOff(options) => options.scope(),
            Self::HonorsRetryAfter(options) => options.scope(),
            Self::Sees(options) => Scope { within: options.within, ..options.scope() },
            Self::ListsAgain(options) => Scope { within: options.within, ..options.scope() },
            Self::StepsDown(options) => options.scope(),
            Self::Never(options) => Scope { before: options.before.as_ref(), ..options.scope() },
            Self::Reconciles(options) => Scope { within: options.within, ..Scope::default() },
            Self::Holds(options) => Scope { from: options.from.as_ref(), ..Scope::default() },
            Self::EndState(options) => Scope { within: options.within, ..Scope::default() },
            Self::Converges(options) => {
                Scope { within: options.within, from: options.from.as_ref(), ..Scope::default() }
            }
        }
    }
}
