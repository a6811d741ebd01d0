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
use tokio::time::{sleep, timeout};

use crate::workload::is_observed;
use crate::{ApiError, Client, Collection, Fields};

const FIRST_KEY: &str = "/registry/";
const PAST_LAST_KEY: &str = "/registry0";
/// The control plane's own signs of life, which must not go back in time.
const KEPT: [&str; 2] = ["/registry/masterleases/", "/registry/leases/kube-system/apiserver-"];
/// etcd's limit is 128.
const OPERATIONS_AT_ONCE: usize = 100;
/// Controllers may answer a pass with writes of their own, which the next undoes.
const MOST_PASSES: usize = 40;
const PAUSE: Duration = Duration::from_millis(50);
/// Controllers that have written nothing for this long are taken to be done.
const QUIET: Duration = Duration::from_millis(300);
/// Some clusters never rest.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);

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

    /// Controllers would redo after every pass whatever they had not yet done at the checkpoint.
    pub async fn take_when_settled(etcd: SocketAddr, client: &Client) -> Result<Self, Error> {
        let settled = async {
            loop {
                let earlier = Self::take(etcd).await?;
                let are_done = have_controllers_caught_up(client).await?;
                sleep(if are_done { QUIET } else { PAUSE }).await;
                if are_done && Self::take(etcd).await?.values == earlier.values {
                    return Ok(earlier);
                }
            }
        };
        match timeout(SETTLE_TIMEOUT, settled).await {
            Ok(settled) => settled,
            Err(_) => Self::take(etcd).await,
        }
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

/// On a busy machine, silence alone may only mean that a controller has not had its turn.
async fn have_controllers_caught_up(client: &Client) -> Result<bool, ApiError> {
    let list = async |api_version, plural, filter: &str| {
        let path = format!("{}{filter}", Collection::new(api_version, plural, "").path());
        Ok::<_, ApiError>(client.get(&path).await?.unwrap_or_default().items("/items").to_vec())
    };
    let namespaces = list("v1", "namespaces", "").await?.len();
    for (plural, name) in [("serviceaccounts", "default"), ("configmaps", "kube-root-ca.crt")] {
        if list("v1", plural, &format!("?fieldSelector=metadata.name%3D{name}")).await?.len()
            < namespaces
        {
            return Ok(false);
        }
    }
    let has_settled = |workload: &Value| {
        let status = &workload["status"];
        let count = |field: &str| status[field].as_u64().unwrap_or(0);
        is_observed(workload) && count("readyReplicas") == count("availableReplicas")
    };
    for plural in ["deployments", "replicasets", "statefulsets", "daemonsets"] {
        if !list("apps/v1", plural, "").await?.iter().all(has_settled) {
            return Ok(false);
        }
    }
    Ok(true)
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
