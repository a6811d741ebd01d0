//! The built-ins about replicas suit client-go's usual Lease. A longer one stretches them.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_base::Error;
use brownout_profiles::{Profile, parse_duration};

use crate::conductor::Conductor;
use crate::subject::{Plan, Subject};
use crate::work::Lesson;

const USUAL_LEASE: Duration = Duration::from_secs(15);
/// Beyond this, the user has to ask for so long a run.
const LONGEST_LEASE: Duration = Duration::from_secs(300);

impl<S: Subject> Conductor<S> {
    /// It gives `None` where the plan suits as it is, or where no rehearsal tells of a Lease.
    pub(crate) async fn stretched_to_lease(&mut self, plan: &Plan) -> Result<Option<Plan>, Error> {
        let (found, profile) = (&plan.found, plan.found.loaded.profile());
        if !found.is_built_in() || !profile.expects("failsOver") {
            return Ok(None);
        }
        let Some(Lesson::Script(script)) = self.lesson_for(&self.wanted_by(found)).await? else {
            return Ok(None);
        };
        let is_long = |lease: &Duration| *lease > USUAL_LEASE && *lease <= LONGEST_LEASE;
        let Some(lease) = script.lease_duration.filter(is_long) else { return Ok(None) };
        let Some((found, shown)) = found.with_defaults(params_for(profile, lease))? else {
            return Ok(None);
        };
        self.options.updates.note(format_args!(
            "{} runs with {shown}, since the subject's Lease lasts {} s",
            profile.name,
            lease.as_secs()
        ));
        Ok(Some(Plan { found, ..plan.clone() }))
    }
}

/// They stand to the Lease as the defaults do to the usual one. None is shorter than the profile's own.
fn params_for(profile: &Profile, lease: Duration) -> BTreeMap<String, String> {
    let is_longer = |(name, seconds): &(&str, u64)| {
        let own = profile.params.get(*name).and_then(|it| parse_duration(it.first()?).ok());
        own.is_some_and(|own| own.as_secs() < *seconds)
    };
    let params = [("outage", lease.as_secs() * 5 / 3), ("within", lease.as_secs() * 5)];
    let longer = params.into_iter().filter(is_longer);
    longer.map(|(name, seconds)| (name.into(), format!("{seconds}s"))).collect()
}

#[test]
fn the_built_ins_about_replicas_only_ever_get_longer() {
    for (name, lease, expected) in [
        ("leader-partitioned", 60, Some("outage=100s, within=300s")),
        ("leader-frozen", 18, Some("outage=30s, within=90s")),
        ("leader-killed", 18, None),
        ("leader-killed", 137, Some("within=685s")),
    ] {
        let found = brownout_project::profiles::load(&[name.into()], &BTreeMap::new()).unwrap();
        let params = params_for(found[0].loaded.profile(), Duration::from_secs(lease));
        let shown = found[0].with_defaults(params).unwrap().map(|(_, shown)| shown);
        assert_eq!(shown.as_deref(), expected, "{name}");
    }
}
