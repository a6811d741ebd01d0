//! The data plane that `http`, `kubernetes` and `etcd` targets share.

use std::sync::Arc;

use tokio::net::TcpStream;

use super::request;
use crate::connection::{Ending, Link, Plane};
use crate::http::handshake::Handshakes;
use crate::http::{HttpRoute, session};

pub struct HttpPlane {
    handshakes: Handshakes,
}

impl HttpPlane {
    pub fn new(route: HttpRoute) -> Self {
        Self { handshakes: Handshakes::new(route) }
    }
}

impl Plane for HttpPlane {
    async fn serve(&self, client: Arc<Link>, upstream: TcpStream) -> Ending {
        match self.handshakes.both_legs(&client, upstream).await {
            Ok(legs) => {
                session::serve(self.handshakes.route.clone(), client, legs, request::handle).await
            }
            Err(ending) => ending,
        }
    }
}
