//! Reads why the real server turned a request down, so that a report can quote it.

use brownout_journal::{Call, Rejection, Reply};
use http::Response;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

use super::protobuf::{Envelope, Status};
use crate::http::body::Outgoing;
use crate::http::head::text;

const MAX_STATUS_BYTES: usize = 128 << 10;
const MAX_MESSAGE_CHARS: usize = 1024;

/// Adds to `outcome` what an error's body says. The body stays as it is.
pub(crate) async fn explain(call: &Call, response: &mut Response<Outgoing>, outcome: &mut Reply) {
    // Those are a pod's or a node's words.
    if call.subresource.as_deref() == Some("proxy") {
        return;
    }
    let (body, _) = response.body_mut().peek(|read| read.len() > MAX_STATUS_BYTES).await;
    let is_text = text(response.headers(), CONTENT_TYPE).starts_with("text/plain");
    let status = Envelope::content_or_json(&body);
    let status = status.unwrap_or_else(|| {
        let message = if is_text { String::from_utf8_lossy(&body).into() } else { String::new() };
        Status { message, ..Status::default() }
    });
    let Reply { reason, detail, .. } = status.reply();
    let code = response.status().as_u16();
    // A complaint about a body may quote that body.
    let may_quote_secret =
        call.resource.as_deref() == Some("secrets") && !matches!(code, 401..=404 | 409);
    outcome.reason = reason;
    outcome.detail = detail.filter(|_| !may_quote_secret);
    let about = status.details.unwrap_or_default();
    outcome.rejection = match code {
        // The authorizer sets this header. Admission, which answers 403 too, does not.
        403 if response.headers().contains_key(X_CONTENT_TYPE_OPTIONS) => {
            Some(Rejection::MissingPermission)
        }
        404 if call.resource.is_none() => None,
        404 if about.name.is_empty() => Some(Rejection::UnknownResource),
        404 if about.kind == "namespaces" && call.resource.as_ref() != Some(&about.kind) => {
            Some(Rejection::MissingNamespace)
        }
        _ => None,
    };
}

impl Status {
    /// As the journal has it, on one line.
    pub fn reply(&self) -> Reply {
        let line = |text: &str| {
            let printable = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
            Some(printable.take(MAX_MESSAGE_CHARS).collect::<String>())
                .filter(|line| !line.is_empty())
        };
        Reply {
            reason: line(&self.reason),
            detail: line(&self.message),
            ..Reply::answer(false, self.code)
        }
    }
}
