//! A watch through etcd's JSON gateway, which `compacted` cancels with a message.

use std::sync::Arc;

use brownout_profiles::Fault;
use brownout_profiles::faults::EtcdError;
use brownout_rules::RuleChanges;
use http_body::Frame;
use serde_json::{Value, json};

use crate::faults::grpc_status;
use crate::framing::Framing;
use crate::http::body::{Filter, Frames, Messages, Piece};
use crate::http::exchange::Exchange;

pub(super) struct GatewayWatch {
    exchange: Arc<Exchange>,
    messages: Messages,
    changes: RuleChanges,
    /// The `result` with which etcd confirmed the watch.
    created: Option<Value>,
    /// etcd leaves the response open after that, and says no more of this watch.
    is_canceled: bool,
}

impl GatewayWatch {
    pub fn new(exchange: Arc<Exchange>, frames: Frames) -> Self {
        let changes = exchange.flow.target().changes();
        Self {
            exchange,
            messages: Messages::new(frames, Framing::Lines),
            changes,
            created: None,
            is_canceled: false,
        }
    }

    fn compact(&mut self) -> Option<Piece> {
        let created = self.created.as_mut()?;
        let hit = self
            .exchange
            .flow
            .decide(|offer| matches!(offer.fault, Fault::EtcdError(EtcdError::Compacted)))
            .pop()?;
        let (code, message) = grpc_status::code_and_message(hit.fault());
        self.exchange.end(hit.reply().with_code(code).with_detail(message));
        self.is_canceled = true;
        let mut result = created.as_object()?.clone();
        let revision = result
            .get_mut("header")
            .and_then(|header| header.as_object_mut()?.shift_remove("revision"));
        result.shift_remove("created");
        result.insert("canceled".into(), true.into());
        result.insert("compact_revision".into(), revision.unwrap_or_else(|| "1".into()));
        Some(Ok(Frame::data(format!("{}\n", json!({"result": result})).into())))
    }

    /// Returns whether the client should get the message.
    fn note(&mut self, line: &[u8]) -> bool {
        if self.created.is_some() && !self.is_canceled {
            return true;
        }
        let Ok(Value::Object(mut message)) = serde_json::from_slice(line) else { return true };
        let Some(result) = message.remove("result") else { return true };
        match &self.created {
            Some(created) => result["watch_id"] != created["watch_id"],
            None => {
                self.created = Some(result)
                    .filter(|result| result["created"] == true && result["canceled"] != true);
                true
            }
        }
    }
}

impl Filter for GatewayWatch {
    async fn next(&mut self) -> Option<Piece> {
        loop {
            if let Some(cancel) = self.compact() {
                return Some(cancel);
            }
            let message = tokio::select! {
                biased;
                () = self.changes.next() => continue,
                message = self.messages.next() => message,
            };
            match message {
                Ok(message) if self.note(&message.wire) => {
                    return Some(Ok(Frame::data(message.wire)));
                }
                Ok(_) => {}
                Err(last) => return last,
            }
        }
    }
}
