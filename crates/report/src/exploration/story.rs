//! A finding's title, as a maintainer would write it, and why its fault can happen for real.

use brownout_journal::{Difference, DifferenceKind};

use super::vocabulary::{Vocabulary, with_article};

/// What befell the subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mishap {
    Crash,
    Restart,
    HandOver,
    Status(u16),
    /// One with no HTTP status: etcd's, or a nameserver's.
    Error,
    Errors,
    LostReply,
    LostReplies,
    Outage,
    Hang,
    StaleCache,
    StaleService,
    MissedEvents,
    MissingField(String),
    WatchEnds,
    OddEvents,
    TokenExpires,
}

/// What came of it.
pub enum Harm<'a> {
    State(&'a Difference),
    Panics(&'a str),
    Exits,
    Waits,
    Hammers,
    Flips,
    LeadsTwice,
    StaysLeaderless,
    GivesUp,
    OutOfRetries,
    /// The name of one of the user's own.
    Expectation(&'a str),
}

pub struct Story<'a> {
    pub mishap: &'a Mishap,
    /// The call that was hit, as [`Vocabulary::deed`] has it.
    pub deed: &'a str,
    /// The one in which the harm showed.
    pub stage: &'a str,
    pub harm: Harm<'a>,
}

impl Story<'_> {
    pub fn title(&self, words: &Vocabulary) -> String {
        let harm = match self.harm {
            Harm::State(difference) => {
                let condition = self.condition("the operator");
                return format!(
                    "{} {} if {condition}",
                    self.occasion(words),
                    self.outcome(difference, words)
                );
            }
            Harm::Panics(site) => format!("panics in {site}"),
            Harm::Exits => "exits".into(),
            Harm::Waits => "keeps waiting".into(),
            Harm::Hammers => "retries with no pause".into(),
            Harm::Flips => "marks healthy work as unhealthy".into(),
            Harm::LeadsTwice => "writes from a replica that does not hold the Lease".into(),
            Harm::StaysLeaderless => "has no replica that takes over".into(),
            Harm::GivesUp => "does not try again in time".into(),
            Harm::OutOfRetries => "runs out of retries".into(),
            Harm::Expectation(name) => format!("fails `{name}`"),
        };
        format!("The operator {harm} if {}", self.condition("it"))
    }

    fn occasion(&self, words: &Vocabulary) -> String {
        let doing = match self.stage.split('-').next().unwrap_or_default() {
            _ if words.kind_of_work.is_empty() => return "Starting the operator".into(),
            "start" => "Creating",
            "raise" => "Scaling up",
            "lower" => "Scaling down",
            "change" => "Changing",
            "delete" => "Deleting",
            "recreate" => "Recreating",
            _ => "Reconciling",
        };
        format!("{doing} {}", with_article(&words.kind_of_work))
    }

    fn outcome(&self, difference: &Difference, words: &Vocabulary) -> String {
        let Difference { resource, path, kind, .. } = difference;
        let is_doubled =
            matches!(kind, DifferenceKind::Count { expected: 1.., .. }) && difference.is_surplus();
        if let Some(service) = difference.service() {
            return match difference.is_surplus() {
                true if is_doubled && self.stage != "delete" => {
                    format!("makes a duplicate in {service}")
                }
                true => format!("leaks a resource in {service}"),
                false => format!("leaves its work in {service} undone"),
            };
        }
        let is_work = words.kind(resource) == words.kind_of_work;
        let field = path
            .trim_start_matches('/')
            .trim_end_matches("/*")
            .replace('/', ".")
            .replace("~1", "/");
        let field = if is_work {
            format!("its {field}")
        } else {
            format!("{field} of its {}", words.kind(resource))
        };
        match kind {
            DifferenceKind::Destroyed => {
                format!("deletes {} that should stay", words.one(resource))
            }
            _ if is_doubled && self.stage != "delete" => {
                format!("makes one {} too many", words.kind(resource))
            }
            _ if difference.is_surplus() && is_work => "never ends".into(),
            _ if difference.is_surplus() => format!("leaks its {}", words.many(resource)),
            _ if path.is_empty() => format!("leaves it without {}", words.one(resource)),
            DifferenceKind::Missing { .. } if !path.ends_with("/*") => {
                format!("leaves {field} unset")
            }
            DifferenceKind::Doubled { .. } => format!("doubles an item in {field}"),
            _ => format!("leaves {field} wrong"),
        }
    }

    /// `who` is how the operator is named first.
    fn condition(&self, who: &str) -> String {
        let deed = self.deed;
        match self.mishap {
            Mishap::Crash => format!("{who} crashes just after it {deed}"),
            Mishap::Restart => format!("{who} is stopped just after it {deed}"),
            Mishap::HandOver => format!("the leader is cut off when it {deed}"),
            Mishap::Status(code) => format!("{who} gets a {code} when it {deed}"),
            Mishap::Error => format!("{who} gets an error when it {deed}"),
            Mishap::Errors => format!("{who} keeps getting errors when it {deed}"),
            Mishap::LostReply => format!("the reply is lost when {who} {deed}"),
            Mishap::LostReplies => format!(
                "the replies are lost each time that {who} {deed}, until the work is deleted"
            ),
            Mishap::Outage => format!("the server goes away for 2 s when {who} {deed}"),
            Mishap::Hang => format!("no answer comes when {who} {deed}"),
            Mishap::StaleCache => format!("{who} restarts on a cache that is behind"),
            Mishap::StaleService => {
                format!("{who} gets an earlier answer when it {deed}, just after a write")
            }
            Mishap::MissedEvents => format!("{who} misses the watch events"),
            Mishap::MissingField(field) => format!("{who} reads an object that has no {field}"),
            Mishap::WatchEnds => format!("the server ends the watch when {who} {deed}"),
            Mishap::OddEvents => format!("{who} gets a bookmark, or an event in pieces"),
            Mishap::TokenExpires => format!("{who} finds its token expired"),
        }
    }
}

impl Mishap {
    /// Why it is no fault that only a test has.
    pub(super) fn in_real_life(&self) -> &'static str {
        match self {
            Self::Crash => {
                "A process can be killed between any two calls: by the OOM killer, a failed probe or a node that dies."
            }
            Self::Restart => {
                "Each rollout, drain and eviction stops the operator, at whatever it is doing."
            }
            Self::HandOver => {
                "A node can lose its way to the API server at any moment. Another replica then wins the Lease, and the first may come back."
            }
            Self::Status(409) => {
                "Any other writer of the object causes a conflict, and so does a cache that is one write behind."
            }
            Self::Status(429) => "A server that is overloaded throttles its callers.",
            Self::Status(_) | Self::Error | Self::Errors => {
                "A server fails calls while its storage elects a leader, while it restarts, or when something that it depends on is down."
            }
            Self::LostReply | Self::LostReplies => {
                "A timeout or a broken connection can come after the server has carried the call out. The caller cannot tell."
            }
            Self::Outage => {
                "Each upgrade restarts the server, and it refuses connections meanwhile."
            }
            Self::Hang => {
                "A load balancer, or a node that dies, can lose a request without closing its connection."
            }
            Self::StaleCache => {
                "With several API servers, a list with resourceVersion=0 can come from one that is behind."
            }
            Self::StaleService => {
                "Many APIs are eventually consistent. If this one is not, set `consistent: true` on its service."
            }
            Self::MissedEvents => {
                "A watch that is away for some minutes expires. The list that follows shows only the outcome of what it missed."
            }
            Self::MissingField(_) => {
                "The field is optional and has no default, so the API server accepts an object without it."
            }
            Self::WatchEnds => {
                "The API server ends watches when it restarts, or when their version has been compacted."
            }
            Self::OddEvents => {
                "The API server sends bookmarks, and a proxy may split an event anywhere."
            }
            Self::TokenExpires => {
                "A ServiceAccount's token expires, and the kubelet writes a new one to its file."
            }
        }
    }
}

#[test]
fn a_title_names_the_kinds_and_what_the_write_did() {
    use brownout_journal::{Call, Edit, Kind};
    let kinds = [
        ("gadgets.cases.example", "Gadget"),
        ("configmaps", "ConfigMap"),
        ("networkpolicies.networking.k8s.io", "NetworkPolicy"),
    ];
    let words = Vocabulary {
        kinds: kinds.map(|(resource, kind)| (resource.into(), kind.into())).into(),
        kind_of_work: "Gadget".into(),
    };
    let mut patch =
        Call::on_loopback(Kind::Request, "apiserver", brownout_profiles::Protocol::Kubernetes);
    [patch.verb, patch.resource, patch.group, patch.name] =
        ["patch", "gadgets", "cases.example", "one"].map(|it| Some(it.into()));
    let edits = [Edit::RemovesFinalizer { name: "parts".into() }];
    let kind = DifferenceKind::Extra { actual: serde_json::Value::Null };
    let left = Difference {
        resource: "configmaps".into(),
        object: "default/one-0".into(),
        path: String::new(),
        kind,
    };
    let deed = words.deed(&patch, &edits, super::Detail::Brief);
    let title =
        |harm| Story { mishap: &Mishap::Crash, deed: &deed, stage: "delete", harm }.title(&words);
    assert_eq!(
        title(Harm::State(&left)),
        "Deleting a Gadget leaks its ConfigMaps if the operator crashes just after it removes the finalizer"
    );
    assert_eq!(
        title(Harm::Exits),
        "The operator exits if it crashes just after it removes the finalizer"
    );
    assert_eq!(
        words.deed(&patch, &edits, super::Detail::Full),
        "updates the Gadget one: removes the finalizer parts"
    );
    assert_eq!(words.many("networkpolicies.networking.k8s.io"), "NetworkPolicies");
}
