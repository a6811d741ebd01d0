//! Decides whether the subject gets a private network, and moves its targets there.

use std::sync::Arc;

use brownout_base::Error;
use brownout_conductor::Updates;
use brownout_net::DialCounter;
use brownout_profiles::{Expectation, LoadedProfile, Profile, Protocol};
use brownout_project::resolver::{DNS, ResolvConf};
use brownout_server::{Claims, TargetPlan};
use brownout_spec::{Isolate, Setting};
use tokio::runtime::Handle;

use crate::sandbox::Isolation;

/// The nameserver inside, where the target `dns` must stay at its own address.
const RESOLVER: &str = "resolver";
const CONFINEMENT_LOSS: &str =
    "dials are not confined, so the subject gets an empty HOME and no cloud credentials";
const POD_LOSS: &str = "the subject shares the host's ports, finds its volumes only through its arguments, its variables and TMPDIR, and has its ServiceAccount only in KUBECONFIG, so its leader election must be told a namespace";

pub(crate) struct IsolationNeed {
    /// The subject's ordinary resolver must reach the target `dns`.
    for_dns: bool,
    for_dials: bool,
    for_pod: bool,
    for_confinement: bool,
    /// Without it, the subject would dial the real servers.
    for_services: bool,
    /// Each needs its own ports, and an address that tells its calls apart.
    for_replicas: bool,
    /// The target that the subject's resolver asks.
    pub nameserver: &'static str,
    /// That target is there only so that names resolve inside.
    pub is_nameserver_incidental: bool,
}

impl IsolationNeed {
    /// Adds the system's nameservers as a target, where that is missing and will be needed.
    pub fn new(
        setting: &Setting,
        profiles: &[LoadedProfile],
        plans: &mut Vec<TargetPlan>,
        updates: &Updates,
    ) -> Result<Option<Self>, Error> {
        let names_dns =
            profiles.iter().any(|loaded| loaded.profile().target_names().contains(&DNS));
        let given = plans.iter().find(|plan| plan.shape().name == DNS);
        let is_pointed = given.is_some_and(|plan| {
            plan.listen_addresses().iter().any(|address| address.port() != 0)
                || plan.shape().protocol != Protocol::Dns
        }) || setting.command.iter().any(|word| {
            ["{target:dns}", "BROWNOUT_TARGET_DNS"]
                .iter()
                .any(|name| word.to_string_lossy().contains(name))
        });
        let mut need = Self {
            for_dns: (names_dns || given.is_some_and(TargetPlan::is_a_nameserver)) && !is_pointed,
            for_dials: !DialCounter::is_available()
                && profiles.iter().any(|loaded| judges_dials(loaded.profile())),
            for_pod: setting.stand_in.is_some(),
            for_confinement: setting.is_confined(),
            for_services: setting.services.iter().any(|service| service.is_transparent()),
            for_replicas: profiles.iter().any(|it| setting.replicas_for(it.profile()) > 1),
            nameserver: DNS,
            is_nameserver_incidental: !names_dns && given.is_none(),
        };
        let is_wanted =
            need.for_dns || need.for_dials || need.for_pod || setting.isolate == Isolate::Always;
        match setting.isolate {
            Isolate::Never if !setting.publish.is_empty() => {
                return Err(Error::invalid(
                    "--publish has no use with --isolate never",
                    "leave one of them out",
                ));
            }
            Isolate::Never if need.for_replicas => {
                return Err(Error::invalid(
                    "each replica needs a private network",
                    "leave out --isolate never",
                ));
            }
            Isolate::Never => {
                for loss in need.losses_of_a_cluster() {
                    updates.note(format!("with --isolate never, {loss}"));
                }
                return Ok(None);
            }
            _ if !is_wanted
                && !need.for_confinement
                && !need.for_services
                && !need.for_replicas =>
            {
                return Ok(None);
            }
            _ => {}
        }
        if given.is_some_and(|plan| {
            plan.shape().protocol != Protocol::Dns || (is_pointed && !is_wanted)
        }) {
            (need.nameserver, need.is_nameserver_incidental) = (RESOLVER, true);
        }
        if !plans.iter().any(|plan| plan.shape().name == need.nameserver) {
            plans.push(ResolvConf::of_system().plan(need.nameserver)?);
        }
        Ok(Some(need))
    }

    fn losses_of_a_cluster(&self) -> impl Iterator<Item = &'static str> {
        [self.for_confinement.then_some(CONFINEMENT_LOSS), self.for_pod.then_some(POD_LOSS)]
            .into_iter()
            .flatten()
    }

    pub fn meet(
        &self,
        setting: &Setting,
        plans: &mut [TargetPlan],
        claims: Option<&Claims>,
        traffic: &Handle,
        updates: &Updates,
    ) -> Result<Option<Isolation>, Error> {
        let is_resolver = |plan: &TargetPlan| {
            plan.shape().name == self.nameserver && plan.shape().protocol == Protocol::Dns
        };
        let nameservers = plans
            .iter()
            .find(|plan| is_resolver(plan))
            .map(TargetPlan::nameserver_addresses)
            .unwrap_or_default();
        let said = |dns: &'static str, dials| {
            [self.for_dns.then_some(dns), self.for_dials.then_some(dials)].into_iter().flatten()
        };
        let isolation = match Isolation::start(&nameservers, setting, traffic) {
            Err(error)
                if setting.isolate == Isolate::Auto && !self.for_services && !self.for_replicas =>
            {
                let losses = said(
                    "DNS faults reach only a subject that asks $BROWNOUT_TARGET_DNS",
                    "refused dials are not counted",
                );
                let losses =
                    Vec::from_iter(losses.chain(self.losses_of_a_cluster())).join(", and ");
                updates.note(format!("{error}\ngoing on without it: {losses}"));
                return Ok(None);
            }
            isolation => isolation?,
        };
        let gains =
            Vec::from_iter(said("DNS faults reach its resolver", "its refused dials are counted"));
        if setting.isolate == Isolate::Auto && !setting.local_cluster && !gains.is_empty() {
            updates.note(format!(
                "the subject gets a private network, so that {}",
                gains.join(", and ")
            ));
        }
        setting.publish.iter().try_for_each(|publish| isolation.publish(*publish, traffic))?;
        // With these, a name has no address on a machine that is offline too, and the report lists it.
        let no_claims: Claims = Arc::new(|_| None);
        let is_listed = self.for_confinement && self.is_nameserver_incidental;
        let claims = claims.or(is_listed.then_some(&no_claims));
        for plan in plans {
            if is_resolver(plan) {
                plan.listen_as_nameservers();
                claims.into_iter().for_each(|claims| plan.answer_for(claims));
            }
            isolation.learn_from(plan);
            plan.move_into(isolation.network());
        }
        Ok(Some(isolation))
    }
}

fn judges_dials(profile: &Profile) -> bool {
    profile.faults.iter().any(|rule| rule.inject.closes_endpoint())
        && profile
            .expectations(false)
            .iter()
            .any(|e| matches!(e, Expectation::Retries(_) | Expectation::BacksOff(_)))
}
