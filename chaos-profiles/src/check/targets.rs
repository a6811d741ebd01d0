//! Whether the targets can carry what a profile asks of them.

use super::{Checked, Flaw, clauses, forbid};
use crate::faults::{CertificateFlaw, Hang, HangAt, Status};
use crate::table::{Reach, WITH_HTTP, quoted};
use crate::{Address, Clause, Fault, Host, Profile, Protocol, Rule, suggest};

/// What the checks need to know about a target.
#[derive(Clone, Debug)]
pub struct TargetShape {
    pub name: String,
    pub protocol: Protocol,
    pub certificates: Certificates,
    pub upstreams: Vec<Address>,
    /// Its flows go wherever their clients dialed, and the kernel can tell clients apart.
    pub captured: bool,
}

impl TargetShape {
    /// Of a target whose upstreams are not known yet.
    pub fn foreseen(name: &str, protocol: Protocol, certificates: Certificates) -> Self {
        Self { name: name.into(), protocol, certificates, upstreams: Vec::new(), captured: false }
    }
}

/// Where a target's serving certificate comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certificates {
    /// It does not terminate TLS.
    None,
    /// From files, without their authority's key.
    Given,
    /// From Brownout's own authority, which the clients trust.
    Issued,
}

/// With no `shapes`, a target may turn out to have any protocol, and one that fits is enough.
pub(super) fn check(profile: &Profile, shapes: Option<&[TargetShape]>) -> Checked {
    let targets = Targets(shapes);
    for (index, rule) in profile.faults.iter().enumerate() {
        let path = format!("faults/{index}");
        targets.any(Some(&rule.target), &format!("{path}/target"), |shape| {
            rule_fits(rule, &path, shape)
        })?;
        for (path, clause) in clauses::each(rule.trigger.as_ref(), &format!("{path}/trigger")) {
            targets.clause(clause, Some(&rule.target), &path)?;
        }
    }
    for (index, expectation) in profile.expect.as_deref().unwrap_or_default().iter().enumerate() {
        let path = format!("expect/{index}/{}", expectation.kind());
        let scope = expectation.scope();
        if scope.target.is_some() {
            targets.any(scope.target, &format!("{path}/target"), |_| Ok(()))?;
        }
        for (key, matcher) in [("match", scope.matcher), ("before", scope.before)] {
            clauses::each(matcher, &format!("{path}/{key}"))
                .try_for_each(|(path, clause)| targets.clause(clause, scope.target, &path))?;
        }
    }
    Ok(())
}

struct Targets<'a>(Option<&'a [TargetShape]>);

impl Targets<'_> {
    fn clause(&self, clause: &Clause, default_target: Option<&str>, path: &str) -> Checked {
        let target = clause.target.as_deref().or(default_target);
        self.any(target, &format!("{path}/target"), |shape| clause_fits(clause, path, shape))
    }

    /// Holds if `fits` does for the named target, or for any target when there is no name.
    fn any(
        &self,
        name: Option<&str>,
        path: &str,
        fits: impl Fn(&TargetShape) -> Checked,
    ) -> Checked {
        let imagined;
        let shapes = match self.0 {
            Some(shapes) => shapes,
            None => {
                imagined = imagine(name.unwrap_or_default());
                &imagined[..]
            }
        };
        let mut flaws = Vec::new();
        for shape in shapes.iter().filter(|shape| name.is_none_or(|name| name == shape.name)) {
            match fits(shape) {
                Ok(()) => return Ok(()),
                Err(flaw) => flaws.push(flaw),
            }
        }
        // A complaint about a value says more than one about the wrong protocol.
        let telling = flaws.into_iter().min_by_key(|flaw| flaw.of_protocol);
        Err(telling.unwrap_or_else(|| missing(name, path, shapes)))
    }
}

/// Every shape that a target of this name might have, the likeliest first.
fn imagine(name: &str) -> Vec<TargetShape> {
    let mut protocols = Protocol::ALL.to_vec();
    protocols.sort_by_key(|protocol| (protocol.name() != name, *protocol != Protocol::Kubernetes));
    let shape = |protocol, captured| TargetShape {
        captured,
        ..TargetShape::foreseen(name, protocol, Certificates::Issued)
    };
    protocols
        .into_iter()
        .flat_map(|protocol| [shape(protocol, false), shape(protocol, true)])
        .collect()
}

fn missing(name: Option<&str>, path: &str, shapes: &[TargetShape]) -> Flaw {
    let Some(name) = name else {
        return Flaw::new(
            path,
            "there is no target to watch",
            "add one with --target or --kubeconfig",
        );
    };
    let how = match name {
        "apiserver" => "pass --kubeconfig FILE, or --local-cluster to `brownout run`".to_owned(),
        "etcd" => "add --target name=etcd,upstream=HOST:PORT,protocol=etcd, or pass --local-cluster to `brownout run`".to_owned(),
        "dns" => "add --target name=dns,upstream=HOST:53,protocol=dns".to_owned(),
        _ => format!("add it to `services` in brownout.yaml, or add --target name={name},upstream=HOST:PORT"),
    };
    let names: Vec<_> = shapes.iter().map(|shape| &shape.name).collect();
    let hint = if names.is_empty() { how } else { format!("{how} (or {})", suggest(name, &names)) };
    Flaw::new(path, format!("there is no target named `{name}`"), hint)
}

fn rule_fits(rule: &Rule, path: &str, shape: &TargetShape) -> Checked {
    let protocol = shape.protocol;
    let fault = rule.inject.name();
    fault_fits(rule, &rule.inject, &format!("{path}/inject"), shape)?;
    let reach = rule.inject.reach(protocol);
    for (key, matcher) in [("match", &rule.matcher), ("except", &rule.except)] {
        for (path, clause) in clauses::each(matcher.as_ref(), &format!("{path}/{key}")) {
            clause_fits(clause, &path, shape)?;
            forbid(
                reach == Reach::Endpoint && clause.client.is_some() && !shape.captured,
                &format!("{path}/client"),
                format!("`{fault}` closes a whole listener, so it cannot match on `client`"),
                "use `inject: reset` to hit single clients, or `serve --capture`",
            )?;
            forbid(
                reach == Reach::Endpoint && clause.replica.is_some(),
                &format!("{path}/replica"),
                format!("`{fault}` closes a whole listener, so it cannot match on `replica`"),
                "use `inject: reset` or `inject: hang` to cut one replica off",
            )?;
            if let Some(key) = clause.keys().find(|key| !reach.keys(protocol).contains(key)) {
                let what = if reach == Reach::Endpoint {
                    "a whole endpoint"
                } else {
                    "a whole connection"
                };
                return Err(Flaw::new(
                    &format!("{path}/{}", key.name()),
                    format!(
                        "`{fault}` acts on {what} before any request exists, so it cannot match on `{}`",
                        key.name()
                    ),
                    "use `inject: reset` to hit single requests, or move the matcher to `trigger` to start the fault there",
                ));
            }
        }
    }
    Ok(())
}

fn fault_fits(rule: &Rule, fault: &Fault, path: &str, shape: &TargetShape) -> Checked {
    let protocol = shape.protocol;
    let row = fault.row();
    let how = if shape.captured && protocol == Protocol::Tcp {
        "; a capture gets that from --pki"
    } else {
        ""
    };
    let hint = format!(
        "it needs a target with the protocol {}{how}",
        quoted(row.protocols.iter().map(|p| p.name()))
    );
    forbid(
        !row.protocols.contains(&protocol),
        path,
        format!("a `{protocol}` target cannot carry `{}`", row.name),
        hint,
    )
    .map_err(Flaw::of_protocol)?;
    match fault {
        Fault::LoseResponse(lost) => fault_fits(rule, &lost.then, path, shape),
        Fault::BadCertificate(bad) => {
            let plaintext = shape.certificates == Certificates::None;
            forbid(
                plaintext,
                path,
                "the target does not terminate TLS",
                "give it `cert` and `key`, or use --kubeconfig",
            )?;
            forbid(
                shape.certificates == Certificates::Given
                    && bad.kind != CertificateFlaw::UnknownAuthority,
                path,
                "Brownout has no key of an authority that this target's clients trust",
                "use `kind: unknownAuthority`, or a target made from a kubeconfig",
            )
        }
        Fault::Hang(Hang { at: HangAt::Body }) => forbid(
            !WITH_HTTP.contains(&protocol),
            path,
            format!("a `{protocol}` target has no headers to send before a body"),
            "leave `at` out, or give the target the protocol `http`",
        )
        .map_err(Flaw::of_protocol),
        Fault::StaleRead(stale) => {
            let has_cache = protocol == Protocol::Kubernetes;
            forbid(
                has_cache && stale.behind.is_none() && stale.to.is_none(),
                path,
                "on `kubernetes`, `staleRead` needs one moment to go back to",
                "give either `behind: 5s` or `to: {verb: delete, resource: pods}`",
            )?;
            forbid(
                has_cache && rule.length.is_none() && rule.during.is_none(),
                path,
                "this cache would never catch up",
                "say how long it stays behind, with `for` or `during`",
            )?;
            clauses::each(stale.to.as_ref(), &format!("{path}/staleRead/to"))
                .try_for_each(|(path, clause)| clause_fits(clause, &path, shape))
        }
        Fault::Status(status) => status_fits(status, path, protocol).map_err(Flaw::of_protocol),
        Fault::Reset(_) | Fault::Cut(_) if protocol == Protocol::Dns => {
            let tcp_only = |clause: &Clause| {
                clause.transport.as_ref().is_some_and(|globs| !globs.matches_folded("udp"))
            };
            let reaches_udp =
                rule.matcher.as_ref().is_none_or(|matcher| !matcher.iter().all(tcp_only));
            let cause = format!("UDP has no connection for `{}` to end", row.name);
            forbid(
                reaches_udp,
                path,
                cause,
                "add `match: {transport: tcp}`, or use `hang` to drop queries",
            )
        }
        _ => Ok(()),
    }
}

fn status_fits(status: &Status, path: &str, protocol: Protocol) -> Checked {
    let is_raw = status.code < 400 || status.body.is_some() || !status.headers.is_empty();
    forbid(
        is_raw && protocol != Protocol::Http,
        path,
        format!("on a `{protocol}` target, `status` is an error in the server's own words"),
        "use a code from 400 to 599, with no `body` or `headers`",
    )?;
    forbid(
        protocol.is_any_api() && status.causes.is_some(),
        path,
        format!("a `{protocol}` target cannot carry a Status's `causes`"),
        "use `message`",
    )
}

fn clause_fits(clause: &Clause, path: &str, shape: &TargetShape) -> Checked {
    clauses::fits(clause, path, shape.protocol)?;
    forbid(
        clause.program.is_some() && !shape.captured,
        &format!("{path}/program"),
        format!(
            "the target `{}` is not captured, so its callers' programs are unknown",
            shape.name
        ),
        "use `serve --capture`, or tell callers apart by `userAgent` or `client`",
    )?;
    let upstreams = || clause.upstream.iter().flatten();
    let named = upstreams().any(|wanted| matches!(wanted.host, Host::Name(_)));
    forbid(
        named && shape.captured,
        &format!("{path}/upstream"),
        "a capture sees only the addresses that clients dial",
        "write the address in place of the name",
    )?;
    // An endpoint fault on an unknown upstream would do nothing, and with uncounted dials nobody would know.
    let unknown = |wanted: &&Address| {
        !shape.upstreams.is_empty() && !shape.upstreams.iter().any(|known| wanted.covers(known))
    };
    match upstreams().find(unknown) {
        Some(wanted) => {
            let known: Vec<_> = shape.upstreams.iter().map(Address::to_string).collect();
            let cause = format!("the target `{}` has no upstream {wanted}", shape.name);
            Err(Flaw::new(
                &format!("{path}/upstream"),
                cause,
                format!("choose from: {}", known.join(", ")),
            ))
        }
        None => Ok(()),
    }
}
