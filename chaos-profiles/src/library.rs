//! The profiles that are built into the binary.

macro_rules! built_in {
    ($($name:literal,)*) => {
        /// Each built-in profile's name and YAML text.
        pub const ALL: &[(&str, &str)] = &[$(($name, include_str!(concat!("../library/", $name, ".yaml"))),)*];
    };
}

built_in! {
    "aggregated-api-stale",
    "apiserver-blips",
    "apiserver-errors-at-startup",
    "apiserver-flapping",
    "apiserver-outage-1h",
    "apiserver-outage-60s",
    "apiserver-refused",
    "apiserver-refused-at-startup",
    "apiserver-rollout",
    "apiserver-slow",
    "apiserver-throttling",
    "apiserver-unreachable-at-startup",
    "apiserver-untrusted-at-startup",
    "bootstrap",
    "conflict-storm",
    "crd-missing-at-startup",
    "create-response-lost",
    "dead-connection",
    "dependency-never-up",
    "dns-flaky",
    "dns-refused-at-startup",
    "dns-slow",
    "dns-truncated",
    "etcd-leader-change",
    "etcd-names-nxdomain",
    "etcd-refused",
    "etcd-slow",
    "etcd-watch-compacted",
    "leader-frozen",
    "leader-killed",
    "leader-partitioned",
    "lease-lost",
    "lease-renewal-hangs",
    "liveness-in-outage",
    "nameserver-nxdomain",
    "optional-field-missing",
    "read-fails-once",
    "resource-version-too-large",
    "service-errors",
    "service-hang",
    "service-outage",
    "service-response-lost",
    "service-throttling",
    "slow-prerequisite",
    "token-expired",
    "token-rotations",
    "watch-bookmark",
    "watch-error",
    "watch-event-missed",
    "watch-expired",
    "watch-expiries",
    "watch-split",
    "watch-stalled",
    "watch-throttled",
    "write-fails-once",
}

/// A PROFILE argument with this before a suite's name stands for its profiles.
pub const SUITE_PREFIX: &str = "suite:";

pub struct Suite {
    pub name: &'static str,
    pub description: &'static str,
    pub profiles: &'static [&'static str],
}

pub const SUITES: &[Suite] = &[
    Suite {
        name: "smoke",
        description: "The commonest flaws, in under three minutes.",
        profiles: &["apiserver-refused-at-startup", "apiserver-refused", "watch-expired"],
    },
    Suite {
        name: "operator",
        description: "All that suits any operator that watches, with no set-up.",
        profiles: &[
            "apiserver-refused-at-startup",
            "apiserver-unreachable-at-startup",
            "apiserver-errors-at-startup",
            "apiserver-throttling",
            "apiserver-slow",
            "aggregated-api-stale",
            "apiserver-refused",
            "apiserver-flapping",
            "apiserver-rollout",
            "watch-throttled",
            "watch-expired",
            "watch-error",
            "watch-bookmark",
            "resource-version-too-large",
            "dead-connection",
            "apiserver-outage-60s",
        ],
    },
    Suite {
        name: "client",
        description: "For the authors of a client library: run it on a program that only lists and watches.",
        profiles: &[
            "apiserver-refused",
            "apiserver-throttling",
            "watch-throttled",
            "watch-expired",
            "watch-error",
            "watch-bookmark",
            "watch-split",
            "resource-version-too-large",
            "dead-connection",
        ],
    },
    Suite {
        name: "writes",
        description: "For an operator that has work to do at its start.",
        profiles: &["write-fails-once", "conflict-storm"],
    },
    Suite {
        name: "services",
        description: "For each of the project's `services` in turn.",
        profiles: &[
            "service-outage",
            "service-errors",
            "service-throttling",
            "service-hang",
            "service-response-lost",
        ],
    },
    Suite {
        name: "endurance",
        description: "A day and more of trouble, on the fast clock. On the real one it runs a short form.",
        profiles: &["apiserver-outage-1h", "apiserver-blips", "watch-expiries", "token-rotations"],
    },
    Suite {
        name: "replicas",
        description: "For an operator that elects a leader. It runs two replicas.",
        profiles: &["leader-partitioned", "leader-frozen", "leader-killed"],
    },
    Suite {
        name: "etcd",
        description: "For etcd's clients, or with --local-cluster for the API server's.",
        profiles: &["etcd-refused", "etcd-leader-change", "etcd-slow"],
    },
    Suite {
        name: "dns",
        description: "For a subject that resolves names.",
        profiles: &["dns-refused-at-startup", "dns-slow", "dns-flaky"],
    },
];

/// The params with which a built-in of hours takes minutes.
pub fn short_form(name: &str) -> &'static [(&'static str, &'static str)] {
    match name {
        "apiserver-outage-1h" => &[("outage", "90s"), ("within", "3m")],
        "apiserver-blips" => &[("down", "1s"), ("every", "8s"), ("repeat", "30")],
        // client-go soon backs off for 45 s after each, so it meets only a part of these.
        "watch-expiries" => &[("every", "6s"), ("repeat", "80")],
        "token-rotations" => &[("every", "80s"), ("repeat", "2")],
        _ => &[],
    }
}

/// The suite of that name, or advice on it.
pub fn find_suite(name: &str) -> Result<&'static Suite, String> {
    SUITES.iter().find(|suite| suite.name == name).ok_or_else(|| {
        crate::suggest(name, &SUITES.iter().map(|suite| suite.name).collect::<Vec<_>>())
    })
}

/// The text of a built-in profile, or advice on its name.
pub fn find(name: &str) -> Result<&'static str, String> {
    let found = ALL.iter().find(|(known, _)| *known == name);
    found
        .map(|(_, text)| *text)
        .ok_or_else(|| crate::suggest(name, &ALL.iter().map(|(name, _)| name).collect::<Vec<_>>()))
}
