//! `watchBookmark`: the event that a real server sends only about once a minute.

use std::time::Duration;

use brownout_journal::{Representation, RequestHead};

use crate::http::body::BoxError;
use crate::http::exchange::Exchange;
use crate::kubernetes::is_on;
use crate::kubernetes::protobuf::TypeMeta;

/// After this long without an event, the server is taken to have sent all that it had.
pub(crate) const QUIET: Duration = Duration::from_millis(250);

pub(crate) struct Bookmark {
    pub kind: TypeMeta,
    /// For a watch that has named and seen no version.
    pub version: Option<u64>,
}

pub(crate) fn is_allowed(exchange: &Exchange) -> bool {
    exchange.flow.call().representation != Some(Representation::Table)
        && exchange.head.query("allowWatchBookmarks").first().is_some_and(|value| is_on(value))
}

/// Asks the real server for what a quiet watch does not show.
pub(crate) async fn prepare(
    exchange: &Exchange,
    needs_version: bool,
) -> Result<Bookmark, BoxError> {
    let call = exchange.flow.call();
    let plural = call.resource.as_deref().unwrap_or_default();
    let steps = if call.group.as_deref() == Some("") { 3 } else { 4 };
    let api =
        call.path.iter().flat_map(|path| path.split('/')).take(steps).collect::<Vec<_>>().join("/");
    let kind = if call.representation == Some(Representation::Metadata) {
        TypeMeta { api_version: "meta.k8s.io/v1".into(), kind: "PartialObjectMetadata".into() }
    } else {
        let discovery = exchange.look_up(&api).await?;
        let mut resources = discovery["resources"].as_array().into_iter().flatten();
        let kind = resources
            .find(|resource| resource["name"] == plural)
            .and_then(|resource| resource["kind"].as_str());
        TypeMeta {
            api_version: discovery["groupVersion"].as_str().unwrap_or_default().into(),
            kind: kind.ok_or("discovery lacks its kind")?.into(),
        }
    };
    if !needs_version {
        return Ok(Bookmark { kind, version: None });
    }
    let namespace =
        call.namespace.as_ref().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    // No object has such a name, so the list is empty.
    let name = call.name.as_deref().unwrap_or("..");
    let list = exchange
        .look_up(&format!(
            "{api}{namespace}/{plural}?resourceVersion=0&fieldSelector=metadata.name%3D{name}"
        ))
        .await?;
    // Events up to that version may still be on their way.
    tokio::time::sleep(QUIET).await;
    let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default().parse()?;
    Ok(Bookmark { kind, version: Some(version) })
}
