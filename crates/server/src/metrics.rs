//! Serves the journal's metrics to Prometheus.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use http::{Response, StatusCode};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Journal;
use crate::settings::{at, listen_address};

const MAX_SCRAPERS: usize = 64;

/// Listens on `address`. Returns the port that it got, and the future that serves `/metrics`.
pub async fn serve_metrics(
    address: &str,
    journal: Arc<Journal>,
) -> Result<(SocketAddr, impl Future<Output = ()> + use<>), Error> {
    let address = listen_address(address).map_err(at("--metrics"))?;
    let cannot_listen = |error| Error::cannot_listen("the metrics server", address, &error);
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    let service = service_fn(move |request| {
        std::future::ready(Ok::<_, Infallible>(respond(request.uri().path(), &journal)))
    });
    Ok((listener.local_addr().map_err(cannot_listen)?, async move {
        let mut scrapers = JoinSet::new();
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            while scrapers.try_join_next().is_some() {}
            if scrapers.len() < MAX_SCRAPERS {
                scrapers.spawn(
                    hyper::server::conn::http1::Builder::new()
                        .timer(TokioTimer::new())
                        .serve_connection(TokioIo::new(socket), service.clone()),
                );
            }
        }
    }))
}

fn respond(path: &str, journal: &Journal) -> Response<String> {
    let (status, content_type, body) = match path {
        "/metrics" => (
            StatusCode::OK,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
            journal.metrics_text(),
        ),
        _ => (StatusCode::NOT_FOUND, "text/plain", "the metrics are at /metrics\n".into()),
    };
    Response::builder()
        .status(status)
        .header("content-type", content_type)
        .body(body)
        .unwrap_or_default()
}
