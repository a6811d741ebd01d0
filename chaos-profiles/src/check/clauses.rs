//! A matcher's keys and values.

use super::{Checked, Flaw, forbid};
use crate::table::quoted;
use crate::{Clause, Globs, Key, Matcher, Protocol, suggest};

const MAX_CLAUSES: usize = 64;
const CONTEXT_KEYS: [Key; 5] = [Key::Object, Key::Outcome, Key::Code, Key::Target, Key::Rule];
const CREDENTIAL_HEADERS: [&str; 4] =
    ["authorization", "proxy-authorization", "cookie", "sec-websocket-protocol"];
const VERBS: &str =
    "get list watch create update patch delete deletecollection proxy post put head options";
const ETCD_METHODS: &str = "Range RangeStream Put DeleteRange Txn Compact Watch LeaseGrant LeaseRevoke LeaseKeepAlive \
    LeaseTimeToLive LeaseLeases Status Alarm Defragment Snapshot Hash HashKV MoveLeader Downgrade MemberList MemberAdd \
    MemberRemove MemberUpdate MemberPromote Authenticate AuthEnable AuthDisable AuthStatus UserAdd UserGet UserList \
    UserDelete UserChangePassword UserGrantRole UserRevokeRole RoleAdd RoleGet RoleList RoleDelete RoleGrantPermission \
    RoleRevokePermission Lock Unlock Campaign Proclaim Leader Observe Resign GET POST";

/// Each clause with its path.
pub(super) fn each<'a>(
    matcher: Option<&'a Matcher>,
    path: &'a str,
) -> impl Iterator<Item = (String, &'a Clause)> {
    matcher
        .into_iter()
        .flatten()
        .enumerate()
        .map(move |(index, clause)| (format!("{path}/{index}"), clause))
}

/// What holds on any protocol. `context` lists the keys beyond traffic that this place allows.
pub(super) fn check(matcher: Option<&Matcher>, path: &str, context: &[Key]) -> Checked {
    let too_long = matcher.is_some_and(|all| all.len() > MAX_CLAUSES);
    forbid(
        too_long,
        path,
        format!("a matcher has at most {MAX_CLAUSES} alternatives"),
        "merge them with lists of values",
    )?;
    for (path, clause) in each(matcher, path) {
        if let Some(key) =
            clause.keys().find(|key| CONTEXT_KEYS.contains(key) && !context.contains(key))
        {
            let hint = match key {
                Key::Target => "write `target` beside the matcher, not in it",
                Key::Object => {
                    "it picks events for watchDrop, watchDelay and watchSplit; a request's object is `name`"
                }
                Key::Rule => "only a `trigger` can name a rule",
                _ => {
                    "a fault is decided before there is a response: use it in a `trigger` or an expectation"
                }
            };
            return Err(Flaw::new(
                &format!("{path}/{}", key.name()),
                format!("`{}` cannot be used here", key.name()),
                hint,
            ));
        }
        for name in clause.header.iter().flat_map(|headers| headers.keys()) {
            forbid(
                CREDENTIAL_HEADERS.contains(&name.to_ascii_lowercase().as_str()),
                &format!("{path}/header/{name}"),
                format!("`{name}` carries credentials, which must stay out of journals"),
                "tell callers apart by `userAgent` or `client`",
            )?;
        }
    }
    Ok(())
}

/// Checks that `protocol` has these keys, and that their plain values could ever occur.
pub(super) fn fits(clause: &Clause, path: &str, protocol: Protocol) -> Checked {
    let known = protocol.keys();
    if let Some(key) = clause.keys().find(|key| !known.contains(key) && !CONTEXT_KEYS.contains(key))
    {
        let others = Protocol::ALL
            .iter()
            .filter(|other| other.keys().contains(&key))
            .map(|other| other.name());
        let hint = format!(
            "use {}, or give the target the protocol {}",
            quoted(known.iter().map(|key| key.name())),
            quoted(others)
        );
        return Err(Flaw::new(
            &format!("{path}/{}", key.name()),
            format!("a `{protocol}` target cannot match on `{}`", key.name()),
            hint,
        )
        .of_protocol());
    }
    one_of(&clause.verb, path, "verb", VERBS, str::eq)?;
    one_of(&clause.transport, path, "transport", "udp tcp", str::eq_ignore_ascii_case)?;
    if protocol == Protocol::Etcd {
        one_of(&clause.method, path, "method", ETCD_METHODS, str::eq_ignore_ascii_case)?;
    }
    let odd_resource = literals(&clause.resource)
        .any(|name| name.contains(|c: char| c.is_uppercase() || "/.".contains(c)));
    let hint = "write the lower-case plural, as in `deployments`; `group` and `subresource` are keys of their own";
    forbid(odd_resource, &format!("{path}/resource"), "no resource has such a name", hint)?;
    let odd_path = literals(&clause.path).any(|text| !text.starts_with('/'));
    forbid(odd_path, &format!("{path}/path"), "a path starts with /", "add the /, or start with *")
}

fn literals(globs: &Option<Globs>) -> impl Iterator<Item = &str> {
    globs.iter().flat_map(Globs::literals)
}

fn one_of(
    globs: &Option<Globs>,
    path: &str,
    key: &str,
    words: &str,
    same: fn(&str, &str) -> bool,
) -> Checked {
    let words: Vec<_> = words.split_whitespace().collect();
    match literals(globs).find(|text| !words.iter().any(|word| same(word, text))) {
        Some(text) => Err(Flaw::new(
            &format!("{path}/{key}"),
            format!("unknown {key} `{text}`"),
            suggest(text, &words),
        )),
        None => Ok(()),
    }
}
