//! Profiles that are about any one service.

use brownout_base::Error;
use brownout_conductor::Updates;
use brownout_project::profiles::{self, Found};
use brownout_project::services::Service;

const SERVICE: &str = "service";

/// A profile with the param `service` runs once for each, unless `--set` names one.
pub fn for_each_service(
    profiles: Vec<Found>,
    services: &[Service],
    updates: &Updates,
) -> Result<Vec<Found>, Error> {
    let is_open = |it: &Found| {
        it.loaded.profile().params.contains_key(SERVICE) && !it.params.contains_key(SERVICE)
    };
    let (open, mut runs): (Vec<_>, Vec<_>) =
        profiles.into_iter().partition(|it| !services.is_empty() && is_open(it));
    for (service, found) in services.iter().flat_map(|it| open.iter().map(move |found| (it, found)))
    {
        let mut params = found.params.clone();
        params.insert(SERVICE.into(), service.name.clone());
        let own = profiles::load_text(&found.source.name, &found.source.text, &params)?;
        let is_only_target = own.loaded.profile().target_names() == [&service.name];
        match own.loaded.check_targets(&[crate::shape(service)]) {
            Err(_) if is_only_target && open.len() > 1 => updates.note(format_args!(
                "{} is not run, since a `{}` service cannot carry its faults",
                own.loaded.profile().name,
                service.protocol
            )),
            _ => runs.push(own),
        }
    }
    Ok(runs)
}
