//! `replies`: a server that plays a file of canned replies, for an API with no real one at hand.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_host::files;
use brownout_profiles::Globs;
use brownout_profiles::document::{Document, Format};
use brownout_profiles::faults::is_header;
use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const FORMAT: Format = Format { max_bytes: 4 << 20, secret: false, strict: true };
const MAX_REQUEST_BYTES: usize = 16 << 20;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The first that matches a request answers it.
pub(crate) struct Replies(Vec<Reply>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    /// The HTTP method, or an AWS-style operation.
    method: Option<Globs>,
    path: Option<Globs>,
    #[serde(default)]
    query: BTreeMap<String, Globs>,
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Text as it is, and anything else as JSON.
    body: Option<Value>,
}

impl Replies {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let document = Document::read(&path.display().to_string(), files::open(path)?, FORMAT)?;
        let replies: Vec<Reply> = document.deserialize()?;
        for (index, reply) in replies.iter().enumerate() {
            let (key, cause, hint) = match reply.status {
                Some(..200 | 600..) => {
                    ("status", "this is no final status", "use a code from 200 to 599")
                }
                _ if !reply.headers.iter().all(|(name, value)| is_header(name, value)) => (
                    "headers",
                    "one of them cannot be sent",
                    "keep each on one line, and leave the length and the framing to Brownout",
                ),
                _ => continue,
            };
            return Err(document.error_at(&format!("{index}/{key}"), cause, hint).into());
        }
        Ok(Self(replies))
    }

    pub fn serve(
        self,
        listener: std::net::TcpListener,
        stop: CancellationToken,
    ) -> std::io::Result<AbortOnDropHandle<()>> {
        listener.set_nonblocking(true)?;
        let (listener, replies) = (tokio::net::TcpListener::from_std(listener)?, Arc::new(self));
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            let mut clients = JoinSet::new();
            while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
                while clients.try_join_next().is_some() {}
                let Ok((client, _)) = accepted else {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                let replies = replies.clone();
                let service =
                    hyper::service::service_fn(move |request| replies.clone().answer(request));
                clients.spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(client), service),
                );
            }
        })))
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, http::Error> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await.map(|it| it.to_bytes());
        let Some(reply) =
            self.0.iter().find(|it| it.matches(&head, body.as_deref().unwrap_or_default()))
        else {
            let message = format!("no canned reply matches {} {}", head.method, head.uri.path());
            let response = Response::builder()
                .status(StatusCode::NOT_FOUND)
                .header("content-type", "application/json");
            return response.body(json!({"message": message}).to_string().into());
        };
        let (text, media_type) = match &reply.body {
            None => (String::new(), None),
            Some(Value::String(text)) => (text.clone(), Some("text/plain; charset=utf-8")),
            Some(document) => (document.to_string(), Some("application/json")),
        };
        let has_own_type =
            reply.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"));
        let usual = media_type.filter(|_| !has_own_type).map(|it| ("content-type", it));
        let headers = reply.headers.iter().map(|(name, value)| (&**name, &**value)).chain(usual);
        let response = Response::builder().status(reply.status.unwrap_or(200));
        headers.fold(response, |it, (name, value)| it.header(name, value)).body(text.into())
    }
}

impl Reply {
    fn matches(&self, head: &Parts, body: &[u8]) -> bool {
        let query = || form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let target =
            head.headers.get("x-amz-target").and_then(|it| it.to_str().ok()?.rsplit('.').next());
        let action = query().chain(form_urlencoded::parse(body)).find(|(name, _)| name == "Action");
        let mut names = [Some(head.method.as_str()), target, action.as_ref().map(|(_, it)| &**it)]
            .into_iter()
            .flatten();
        self.method.as_ref().is_none_or(|globs| names.any(|name| globs.matches_folded(name)))
            && self.path.as_ref().is_none_or(|globs| globs.matches(head.uri.path()))
            && self.query.iter().all(|(wanted, globs)| {
                query().any(|(name, it)| name == **wanted && globs.matches(&it))
            })
    }
}
