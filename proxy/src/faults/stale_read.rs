//! `staleRead`: a list from a cache that is behind. The real server still has that state, and is asked for it.

use brownout_profiles::Fault;
use brownout_rules::{Hit, Past};
use http::Uri;

use crate::http::exchange::Exchange;
use crate::kubernetes::versions;
use crate::memory::refused_versions::Wanted;

/// Whether the versions that pass by may be needed.
pub(crate) fn is_armed(exchange: &Exchange) -> bool {
    exchange.flow.target().is_armed_with(|fault| matches!(fault, Fault::StaleRead(_)))
}

/// Turns a list that allows an earlier state into one for just that state. Returns whether it did.
pub(crate) fn rewind(exchange: &Exchange, uri: &mut Uri) -> bool {
    let flow = &exchange.flow;
    if flow.call().verb.as_deref() != Some("list")
        || !flow.is_facing(|fault| matches!(fault, Fault::StaleRead(_)))
    {
        return false;
    }
    let Wanted::AtLeast(oldest) = versions::wanted(flow.call(), &exchange.head) else {
        return false;
    };
    let history = &exchange.memory().history;
    let timeline = history.timeline(flow.call());
    let version_at =
        |past: Option<Past>| timeline.version_at(past?).filter(|version| *version >= oldest);
    let hits = flow.decide(|offer| version_at(offer.past).is_some());
    let oldest_state = hits
        .into_iter()
        .filter_map(|hit| Some((version_at(hit.past())?, hit)))
        .min_by_key(|(version, _)| *version);
    let Some((version, hit)) = oldest_state else { return false };
    let Some(exact) = at_version(uri, version) else { return false };
    *uri = exact;
    history.note_served(flow.call(), version, hit);
    true
}

/// With no `limit`, which a cache ignores too.
fn at_version(uri: &Uri, version: u64) -> Option<Uri> {
    let kept = form_urlencoded::parse(uri.query()?.as_bytes()).filter(|(name, _)| {
        !matches!(&**name, "resourceVersion" | "resourceVersionMatch" | "limit")
    });
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(kept)
        .append_pair("resourceVersion", &version.to_string())
        .append_pair("resourceVersionMatch", "Exact")
        .finish();
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = Some(format!("{}?{query}", uri.path()).parse().ok()?);
    Uri::from_parts(parts).ok()
}

/// The hit that keeps a new watch waiting, because it goes on from a stale list.
pub(crate) fn lag(exchange: &Exchange) -> Option<Hit> {
    let Wanted::Exactly(version) = versions::wanted(exchange.flow.call(), &exchange.head) else {
        return None;
    };
    exchange.memory().history.lag_of(&exchange.flow, version)
}
