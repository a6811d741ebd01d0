//! What surrounds every RPC: the check of its token, and the status of an oversized message.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use brownout_base::Error;
use http::{HeaderValue, Request, Response};
use tonic::Status;
use tonic::body::Body;
use tonic::service::Interceptor;

/// Probes have no credentials, and learn nothing from it.
const HEALTH_SERVICE: &str = "/grpc.health.v1.Health/";

#[derive(Clone)]
struct OpenToAll;

/// An interceptor is not shown the path.
pub(super) fn mark_if_open(mut request: Request<Body>) -> Request<Body> {
    if request.uri().path().starts_with(HEALTH_SERVICE) {
        request.extensions_mut().insert(OpenToAll);
    }
    request
}

pub(super) fn require_token(token: Option<String>) -> impl Interceptor + Clone {
    let wanted = token.map(|token| format!("Bearer {token}"));
    move |request: tonic::Request<()>| {
        let given = request.metadata().get("authorization").map_or(&[][..], |it| it.as_bytes());
        let is_given = |wanted: &String| verify_slices_are_equal(wanted.as_bytes(), given).is_ok();
        if wanted.as_ref().is_none_or(is_given) || request.extensions().get::<OpenToAll>().is_some()
        {
            return Ok(request);
        }
        let help = "send the header `authorization: Bearer TOKEN`; `brownout ctl` takes --control-token-file";
        let refusal = Error::invalid("the token is missing or wrong", help);
        Err(Status::unauthenticated(refusal.to_string()))
    }
}

/// tonic says OUT_OF_RANGE where every other gRPC server says RESOURCE_EXHAUSTED. No handler here does.
pub(super) fn correct_status(mut response: Response<Body>) -> Response<Body> {
    if let Some(code) = response.headers_mut().get_mut("grpc-status").filter(|code| **code == "11")
    {
        *code = HeaderValue::from_static("8");
    }
    response
}
