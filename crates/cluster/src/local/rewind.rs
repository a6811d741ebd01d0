//! Takes a running local cluster back to an earlier state, which costs far less than a new one.
//!
//! It writes to etcd. The API server's caches follow by their watches, and no finalizer or webhook can object.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brownout_base::Error;
use brownout_proxy::{HttpRoute, fetch};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::Fields;

const FIRST_KEY: &str = "/registry/";
const PAST_LAST_KEY: &str = "/registry0";
/// The control plane's own signs of life, which must not go back in time.
const KEPT: [&str; 2] = ["/registry/masterleases/", "/registry/leases/kube-system/apiserver-"];
/// etcd's limit is 128.
const OPERATIONS_AT_ONCE: usize = 100;
/// Controllers may answer a pass with writes of their own, which the next undoes.
const MOST_PASSES: usize = 40;
const PAUSE: Duration = Duration::from_millis(50);

/// What etcd held at one moment. Keys and values are in base64, as its JSON gateway has them.
pub(super) struct Checkpoint {
    etcd: HttpRoute,
    /// Each value, and the revision at which the key was last known to have it.
    values: BTreeMap<String, (String, String)>,
}

impl Checkpoint {
    pub async fn take(etcd: SocketAddr) -> Result<Self, Error> {
        let etcd = HttpRoute::transparent(etcd)
            .ok_or_else(|| Error::internal(format!("{etcd} is no address for etcd")))?;
        let entry = |pair: &Value| {
            let known = (pair.text("/value").into(), pair.text("/mod_revision").into());
            (pair.text("/key").to_owned(), known)
        };
        let values = registry(&etcd, false).await?.iter().map(entry).collect();
        Ok(Self { etcd, values })
    }

    pub async fn restore(&mut self) -> Result<(), Error> {
        for _ in 0..MOST_PASSES {
            let present = registry(&self.etcd, true).await?;
            let revisions: BTreeMap<_, _> = present
                .iter()
                .map(|pair| (pair.text("/key"), pair.text("/mod_revision")))
                .collect();
            let added = revisions.keys().filter(|key| !self.values.contains_key(**key));
            let deletions: Vec<_> =
                added.map(|key| json!({"request_delete_range": {"key": key}})).collect();
            for operations in deletions.chunks(OPERATIONS_AT_ONCE) {
                post(&self.etcd, "/v3/kv/txn", json!({"success": operations})).await?;
            }
            let mut is_restored = deletions.is_empty();
            for (key, (value, revision)) in &mut self.values {
                if revisions.get(key.as_str()) != Some(&revision.as_str()) {
                    let put = post(&self.etcd, "/v3/kv/put", json!({"key": key, "value": value}));
                    *revision = put.await?.text("/header/revision").into();
                    is_restored = false;
                }
            }
            if is_restored {
                return Ok(());
            }
            sleep(PAUSE).await;
        }
        Err(Error::environment("the cluster keeps changing", "start a new one"))
    }
}

async fn registry(etcd: &HttpRoute, keys_only: bool) -> Result<Vec<Value>, Error> {
    let range = json!({
        "key": BASE64.encode(FIRST_KEY),
        "range_end": BASE64.encode(PAST_LAST_KEY),
        "keys_only": keys_only,
    });
    let is_rewound = |pair: &&Value| {
        let key = BASE64.decode(pair.text("/key")).unwrap_or_default();
        !KEPT.iter().any(|prefix| key.starts_with(prefix.as_bytes()))
    };
    let reply = post(etcd, "/v3/kv/range", range).await?;
    Ok(reply.items("/kvs").iter().filter(is_rewound).cloned().collect())
}

async fn post(etcd: &HttpRoute, path: &str, body: Value) -> Result<Value, Error> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::environment(format!("etcd failed at {path}: {cause}"), "use etcd 3.4 or later")
    };
    let request = http::Request::post(path).body(body.to_string().into());
    let request = request.map_err(|error| failed(&error))?;
    let response = fetch(etcd, request).await.map_err(|error| failed(&error))?;
    if !response.status().is_success() {
        return Err(failed(&response.status()));
    }
    serde_json::from_slice(response.body()).map_err(|error| failed(&error))
}
