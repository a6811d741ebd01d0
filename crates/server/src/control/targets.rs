//! `AddTarget`. Everything comes inline: no request makes the server read a file or run a program.

use brownout_base::Error;
use brownout_profiles::{Host, Protocol};
use brownout_proto::v1;

use crate::settings::{at, listen_address};
use crate::targets::{Pem, TlsSettings};
use crate::{Kubeconfig, TargetPlan};

pub(super) async fn plan(request: v1::AddTargetRequest) -> Result<TargetPlan, Error> {
    let name = if request.name.is_empty() {
        format!("target-{:08x}", fastrand::u32(..))
    } else {
        request.name.clone()
    };
    let protocol = Protocol::ALL
        .iter()
        .copied()
        .find(|known| super::convert::protocol(*known) as i32 == request.protocol);
    if protocol.is_none() && request.protocol != 0 {
        return Err(Error::invalid(
            format!("unknown protocol {}", request.protocol),
            "use a value of brownout.v1.Protocol",
        ));
    }
    if !request.kubeconfig.is_empty() {
        return from_kubeconfig(&name, protocol, &request).await;
    }
    if request.endpoints.is_empty() {
        return Err(Error::invalid(
            "the target has no upstream",
            "set `endpoints` or `kubeconfig`",
        ));
    }
    let mut plan = TargetPlan::new(&name, protocol.unwrap_or_default(), "name")?;
    let tls = tls_settings(request.tls.unwrap_or_default());
    for (index, endpoint) in request.endpoints.iter().enumerate() {
        let place = format!("endpoints[{index}]");
        let added =
            plan.add_endpoint(filled(&endpoint.listen), &endpoint.upstream, &tls, &place)?;
        // It would lend the caller this server's access to sockets such as a container engine's.
        if let Host::Socket(_) = added.address.host {
            let cause = format!("{place}: a caller cannot name a unix socket");
            return Err(Error::invalid(
                cause,
                "give that target to `brownout serve` with --target",
            ));
        }
    }
    Ok(plan)
}

async fn from_kubeconfig(
    name: &str,
    protocol: Option<Protocol>,
    request: &v1::AddTargetRequest,
) -> Result<TargetPlan, Error> {
    let has_upstream = request.endpoints.len() > 1
        || request.endpoints.iter().any(|endpoint| !endpoint.upstream.is_empty());
    if has_upstream
        || request.tls.is_some()
        || protocol.is_some_and(|protocol| protocol != Protocol::Kubernetes)
    {
        return Err(Error::invalid(
            "a kubeconfig gives the protocol, the upstream and TLS by itself",
            "beside it, set at most one endpoint's `listen`",
        ));
    }
    let listen = request.endpoints.first().and_then(|endpoint| filled(&endpoint.listen));
    let listen = listen.map(listen_address).transpose().map_err(at("listen"))?;
    let plan = Kubeconfig::from_bytes(&request.kubeconfig)?
        .plan(name, filled(&request.context), listen)
        .await?;
    plan.check_reachable().await?;
    Ok(plan)
}

/// With the context alone that the request names.
pub(super) fn narrowed_kubeconfig(request: &v1::AddTargetRequest) -> Option<String> {
    let kubeconfig = Kubeconfig::from_bytes(&request.kubeconfig).ok()?;
    kubeconfig.narrowed_to(kubeconfig.context_name(filled(&request.context)).ok()?).ok()
}

fn tls_settings(tls: v1::Tls) -> TlsSettings {
    let pem = |field: &str, bytes: Vec<u8>| {
        (!bytes.is_empty()).then(|| Pem { place: format!("tls.{field}"), bytes })
    };
    TlsSettings {
        cert: pem("cert", tls.cert),
        key: pem("key", tls.key),
        client_ca: pem("client_ca", tls.client_ca),
        upstream_ca: pem("upstream_ca", tls.upstream_ca),
        upstream_cert: pem("upstream_cert", tls.upstream_cert),
        upstream_key: pem("upstream_key", tls.upstream_key),
        upstream_name: filled(&tls.upstream_name).map(str::to_owned),
        upstream_tls: tls.upstream_tls,
        lend_to: tls.lend_to,
    }
}

fn filled(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
