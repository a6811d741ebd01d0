//! The sidecar's services: their targets, their names, and the subject's trust in their certificates.

use std::path::Path;
use std::sync::Arc;

use brownout_base::Error;
use brownout_host::files;
use brownout_inject::sidecar::{SHARED, TRUST_COPY};
use brownout_project::resolver::ResolvConf;
use brownout_proxy::tls::Issuer;
use brownout_server::TargetPlan;
use brownout_services::{PodServices, trust};

use super::SidecarSpec;
use super::account::lasting_key;

/// The certificate of the authority that signs for them, in PEM.
pub(super) fn authority() -> Result<String, Error> {
    Ok(Issuer::with_key(&lasting_key()?)?.certificate_pem().to_string())
}

/// Has `nameservers` answer for their names.
pub(super) fn plan(
    spec: &SidecarSpec,
    nameservers: &mut TargetPlan,
) -> Result<Vec<TargetPlan>, Error> {
    let services = PodServices::new(&spec.services)?;
    let Some(claims) = services.claims(ResolvConf::of_system().search_list()) else {
        return Ok(Vec::new());
    };
    nameservers.answer_for(&claims);
    let unverifiable = spec.services.iter().find(|it| it.needs_system_authorities());
    if let Some(service) = unverifiable.filter(|_| !trust::system_has_authorities()) {
        return Err(Error::environment(
            format!("this image has no authorities to verify the service `{}`", service.name),
            "give the service an `upstream-ca`, or add /etc/ssl/certs/ca-certificates.crt to the image",
        ));
    }
    let issuer = Arc::new(Issuer::with_key(&lasting_key()?)?);
    if services.end_tls() {
        let folder = Path::new(SHARED).join(TRUST_COPY);
        std::fs::create_dir_all(&folder).map_err(|error| files::unwritten(&folder, error))?;
        trust::write_stores(&issuer, &spec.authorities, &folder)?;
    }
    services.plans(&issuer)
}
