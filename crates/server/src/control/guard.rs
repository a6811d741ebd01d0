//! A tower layer around every RPC: it checks the token, and corrects the status of an oversized message.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::TryFutureExt;
use futures_util::future::{Either, MapOk, Ready, ok};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use tonic::Status;
use tonic::body::Body;
use tower::{Layer, Service};

/// Probes have no credentials, and learn nothing from it.
const OPEN_TO_ALL: &str = "/grpc.health.v1.Health/";

#[derive(Clone)]
pub(super) struct GuardLayer(Option<Arc<str>>);

impl GuardLayer {
    pub fn new(token: Option<String>) -> Self {
        Self(token.map(|token| format!("Bearer {token}").into()))
    }
}

impl<S> Layer<S> for GuardLayer {
    type Service = Guard<S>;

    fn layer(&self, inner: S) -> Guard<S> {
        Guard { authorization: self.0.clone(), inner }
    }
}

#[derive(Clone)]
pub(super) struct Guard<S> {
    authorization: Option<Arc<str>>,
    inner: S,
}

type Correction = fn(Response<Body>) -> Response<Body>;

impl<S: Service<Request<Body>, Response = Response<Body>>> Service<Request<Body>> for Guard<S> {
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Either<Ready<Result<Response<Body>, S::Error>>, MapOk<S::Future, Correction>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let given = request.headers().get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        let allowed = self
            .authorization
            .as_ref()
            .is_none_or(|wanted| same_in_constant_time(wanted.as_bytes(), given));
        if allowed || request.uri().path().starts_with(OPEN_TO_ALL) {
            return Either::Right(self.inner.call(request).map_ok(correct_status));
        }
        let refusal = "the token is missing or wrong\n  help: send the header `authorization: Bearer TOKEN`; `brownout ctl` takes --control-token-file";
        Either::Left(ok(Status::unauthenticated(refusal).into_http()))
    }
}

fn same_in_constant_time(wanted: &[u8], given: &[u8]) -> bool {
    wanted.iter().zip(given).fold(u8::from(wanted.len() != given.len()), |differs, (a, b)| {
        std::hint::black_box(differs | (a ^ b))
    }) == 0
}

/// tonic says OUT_OF_RANGE where every other gRPC server says RESOURCE_EXHAUSTED. No handler here does.
fn correct_status(mut response: Response<Body>) -> Response<Body> {
    if let Some(code) = response.headers_mut().get_mut("grpc-status").filter(|code| **code == "11")
    {
        *code = HeaderValue::from_static("8");
    }
    response
}
