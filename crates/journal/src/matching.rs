//! Decides whether a matcher holds for a call. Rules and verdicts share it.

use std::collections::BTreeMap;

use brownout_profiles::{Clause, Globs, Key, Matcher, Outcome, Protocol, Rule};

use crate::{Call, Reply, RequestHead};

#[derive(Clone, Copy)]
pub struct Traffic<'a> {
    pub call: &'a Call,
    pub head: &'a dyn RequestHead,
    pub reply: Option<&'a Reply>,
    /// The name of the object in one event of a watch. Without it, this is the watch as a whole.
    pub object: Option<&'a str>,
}

/// What the journal kept of a request's head.
impl RequestHead for Call {
    fn query(&self, name: &str) -> Vec<String> {
        self.query.get(name).cloned().unwrap_or_default()
    }

    fn header(&self, name: &str) -> Vec<String> {
        self.headers.get(&name.to_ascii_lowercase()).cloned().unwrap_or_default()
    }
}

impl Call {
    /// Whether the rule's matchers take this call, as the journal has it.
    pub fn is_aimed_at_by(&self, rule: &Rule) -> bool {
        Traffic::recorded(self, None).is_aimed_at_by(rule)
    }

    /// Whether `clause` holds for this call, as the journal has it.
    pub fn satisfies(&self, clause: &Clause, reply: Option<&Reply>) -> bool {
        Traffic::recorded(self, reply).satisfies(clause)
    }
}

impl<'a> Traffic<'a> {
    pub fn recorded(call: &'a Call, reply: Option<&'a Reply>) -> Self {
        Self { call, head: call, reply, object: None }
    }

    pub fn is_aimed_at_by(self, rule: &Rule) -> bool {
        rule.matcher.as_ref().is_none_or(|matcher| self.matches(matcher))
            && !self.is_spared_by(rule)
    }

    fn is_spared_by(self, rule: &Rule) -> bool {
        // To spare some events is not to spare their watch.
        let spares = |clause: &Clause| {
            (clause.object.is_none() || self.object.is_some()) && self.satisfies(clause)
        };
        rule.except.as_ref().is_some_and(|except| except.iter().any(spares))
    }

    /// Whether the rule is about this caller and these objects, however and whenever they are read.
    pub fn is_in_scope_of(self, rule: &Rule) -> bool {
        let covers = |clause: &Clause| {
            clause.all(|key| {
                matches!(key, Key::Verb | Key::Query | Key::Stage) || self.holds(clause, key)
            })
        };
        rule.matcher.as_ref().is_none_or(|matcher| matcher.iter().any(covers))
            && !self.is_spared_by(rule)
    }

    pub fn matches(self, matcher: &Matcher) -> bool {
        matcher.iter().any(|clause| self.satisfies(clause))
    }

    pub fn satisfies(self, clause: &Clause) -> bool {
        // Rules differ most by name, so that is the quickest way to miss.
        (clause.name.is_none() || self.holds(clause, Key::Name))
            && clause.all(
                #[inline(always)]
                |key| self.holds(clause, key),
            )
    }

    // With a constant key, only one arm is left.
    #[inline(always)]
    pub fn holds(self, clause: &Clause, key: Key) -> bool {
        let call = self.call;
        // On a resource request, a part that is left out reads as "".
        let part =
            |value: &'a Option<String>| value.as_deref().or(call.resource.as_ref().map(|_| ""));
        match key {
            Key::Client => clause
                .client
                .iter()
                .flat_map(|all| all.iter())
                .any(|range| range.contains(call.client.ip())),
            Key::Upstream => clause
                .upstream
                .iter()
                .flat_map(|all| all.iter())
                .any(|wanted| wanted.covers(&call.upstream)),
            Key::Program => call
                .program
                .iter()
                .flat_map(|it| it.names())
                .any(|name| exact(&clause.program, Some(name))),
            Key::Method => {
                folded(&clause.method, call.method.as_deref())
                    || folded(&clause.method, call.operation.as_deref())
                    || (call.gateway && folded(&clause.method, Some("POST")))
            }
            Key::Replica => {
                clause.replica.iter().flatten().any(|it| it.means(call.replica(), !call.by_standby))
            }
            Key::Service => exact(&clause.service, call.service.as_deref()),
            Key::Effect => clause.effect.iter().flatten().any(|it| Some(*it) == call.effect()),
            Key::Path => exact(&clause.path, call.path.as_deref()),
            Key::Query => fields(&clause.query, |name| self.head.query(name)),
            Key::Header => fields(&clause.header, |name| self.head.header(name)),
            Key::UserAgent => exact(&clause.user_agent, call.user_agent.as_deref()),
            Key::Verb => {
                exact(&clause.verb, call.verb.as_deref())
                    || (call.initial_events && exact(&clause.verb, Some("list")))
            }
            Key::Group => exact(&clause.group, part(&call.group)),
            Key::Resource => exact(&clause.resource, call.resource.as_deref()),
            Key::Subresource => exact(&clause.subresource, part(&call.subresource)),
            Key::Namespace => exact(&clause.namespace, part(&call.namespace)),
            Key::Name if call.protocol == Protocol::Dns => {
                folded(&clause.name, call.name.as_deref())
            }
            Key::Name => exact(&clause.name, part(&call.name)),
            Key::Object => self.object.is_none_or(|name| exact(&clause.object, Some(name))),
            Key::EtcdKey => call.keys.iter().any(|key| exact(&clause.key, Some(key))),
            Key::Type => folded(&clause.record_type, call.record_type.as_deref()),
            Key::Transport => folded(&clause.transport, call.transport.as_deref()),
            Key::Stage => exact(&clause.stage, call.stage.as_deref()),
            Key::Outcome => self.reply.is_some_and(|reply| {
                let covers = |wanted: &Outcome| {
                    *wanted == reply.outcome
                        || (*wanted, reply.outcome) == (Outcome::Failed, Outcome::Injected)
                };
                clause.outcome.iter().flat_map(|all| all.iter()).any(covers)
            }),
            Key::Code => folded(&clause.code, self.reply.and_then(|reply| reply.code.as_deref())),
            Key::Target => clause.target.as_deref() == Some(&call.target),
            Key::Rule => false,
        }
    }
}

fn exact(globs: &Option<Globs>, value: Option<&str>) -> bool {
    globs.as_ref().zip(value).is_some_and(|(globs, value)| globs.matches(value))
}

fn folded(globs: &Option<Globs>, value: Option<&str>) -> bool {
    globs.as_ref().zip(value).is_some_and(|(globs, value)| globs.matches_folded(value))
}

fn fields(wanted: &Option<BTreeMap<String, Globs>>, values: impl Fn(&str) -> Vec<String>) -> bool {
    wanted
        .iter()
        .flatten()
        .all(|(name, globs)| values(name).iter().any(|value| globs.matches(value)))
}
