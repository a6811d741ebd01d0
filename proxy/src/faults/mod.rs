//! The faults that act on HTTP requests and responses, one to a file.
//!
//! To add one: say here when it applies, and call it from [`end_request`] or [`interrupt`].

pub(crate) mod cut;
pub(crate) mod documents;
pub(crate) mod expire_token;
pub(crate) mod goaway;
pub(crate) mod grpc_status;
pub(crate) mod hang;
pub(crate) mod hidden_crds;
pub(crate) mod hide_api;
pub(crate) mod lose_response;
pub(crate) mod patch;
pub(crate) mod previous_answer;
pub(crate) mod refused_version;
mod reset;
mod reset_stream;
mod service_status;
pub(crate) mod stale_api;
pub(crate) mod stale_read;
pub(crate) mod status;
pub(crate) mod watch_bookmark;
pub(crate) mod watch_drop;

use brownout_journal::Kind;
use brownout_profiles::faults::{HangAt, Status};
use brownout_profiles::{Fault, Protocol};
use brownout_rules::{Flow, Hit, Offer};

use crate::http::body::{Answer, Piece};
use crate::http::exchange::Exchange;
use crate::http::head::is_grpc;
use crate::kubernetes;

/// Whether `fault` is decided when this request arrives. Others wait for its response, or need none.
pub(crate) fn hits_request(fault: &Fault, exchange: &Exchange) -> bool {
    let call = exchange.flow.call();
    let is_rpc = || call.gateway || is_grpc(&exchange.head.headers);
    match fault {
        Fault::Latency(_) | Fault::Reset(_) | Fault::Goaway(_) => true,
        Fault::Status(options) => {
            call.protocol != Protocol::Kubernetes
                || kubernetes::status::could_answer(options, exchange)
        }
        Fault::Hang(hang) => hang.at == HangAt::Request,
        Fault::ResetStream(_) => exchange.session.is_h2(),
        Fault::LoseResponse(lost) => {
            matches!(*lost.then, Fault::Cut(_)) || hits_request(&lost.then, exchange)
        }
        Fault::HideApi(api) => {
            hide_api::covers(api, call) || hidden_crds::is_got_by(call, &api.group)
        }
        Fault::StaleApi(api) => stale_api::covers(api, call),
        Fault::EtcdError(error) => is_rpc() && grpc_status::could_answer(*error, exchange),
        Fault::GrpcStatus(_) => is_rpc(),
        _ => false,
    }
}

/// The error that a Kubernetes request gets because of an earlier hit, and that hit.
pub(crate) fn remembered(exchange: &Exchange) -> Option<(Status, Hit)> {
    if exchange.flow.call().protocol != Protocol::Kubernetes {
        return None;
    }
    let unauthorized = expire_token::expiry(exchange).map(|hit| (Status::plain(401), hit));
    // A watch is told in an event, once it has begun.
    let is_watch = exchange.flow.call().kind == Kind::Watch;
    unauthorized.or_else(|| if is_watch { None } else { refused_version::again(exchange) })
}

/// Ends a request that has had no response yet, and records that.
pub(crate) async fn end_request(fault: &Fault, hit: &Hit, exchange: &Exchange) -> Answer {
    match fault {
        Fault::Status(options) if exchange.session.protocol() == Protocol::Grpc => {
            Ok(grpc_status::respond(&status::as_grpc(options), hit, exchange))
        }
        Fault::Status(options) => {
            if exchange.session.protocol() == Protocol::Kubernetes {
                refused_version::remember(options, None, hit, exchange);
            }
            Ok(status::respond(options, hit, exchange))
        }
        Fault::HideApi(api) if hidden_crds::is_got_by(exchange.flow.call(), &api.group) => {
            Ok(status::respond(&Status::plain(404), hit, exchange))
        }
        Fault::HideApi(_) => Ok(status::finish(hide_api::not_found(), hit, exchange)),
        Fault::StaleApi(_) => Ok(status::finish(stale_api::unavailable(), hit, exchange)),
        Fault::EtcdError(_) | Fault::GrpcStatus(_) => {
            Ok(grpc_status::respond(fault, hit, exchange))
        }
        Fault::ResetStream(options) => Err(reset_stream::error(options, hit, exchange)),
        Fault::Goaway(_) => goaway::abruptly(hit, exchange).await,
        Fault::Cut(_) => cut::at_once(hit, exchange).await,
        _ => reset::connection(hit, exchange).await,
    }
}

/// Offers an open stream to the rules that can still reach it. Returns the response's last piece, if one ends it.
pub(crate) async fn interrupt(flow: &Flow, exchange: &Exchange) -> Option<Piece> {
    let hits = flow.decide(|Offer { fault, .. }| {
        let in_mid_stream = matches!(
            fault,
            Fault::Reset(_)
                | Fault::Goaway(_)
                | Fault::ResetStream(_)
                | Fault::EtcdError(_)
                | Fault::GrpcStatus(_)
        );
        in_mid_stream && hits_request(fault, exchange)
    });
    goaway::announce(&hits, &exchange.session);
    let hit = hits.iter().find(|hit| hit.fault().is_final())?;
    match hit.fault() {
        fault @ (Fault::EtcdError(_) | Fault::GrpcStatus(_)) => {
            Some(Ok(grpc_status::last_frame(fault, hit, exchange)))
        }
        fault => end_request(fault, hit, exchange).await.err().map(Err),
    }
}
