//! Decides whether the subject gets a private network, and moves its targets there.

use brownout_net::DialCounter;
use brownout_profiles::{Expectation, LoadedProfile, Profile, Protocol};
use brownout_server::{Error, TargetPlan};
use tokio::runtime::Handle;

use crate::args::{Isolate, Run};
use crate::linux::Isolation;
use crate::output;
use crate::resolver::{DNS, MAX_NAMESERVERS, ResolvConf};

pub(super) struct Wish {
    /// The subject's ordinary resolver must reach the target `dns`.
    for_dns: bool,
    for_dials: bool,
    /// The target `dns` is there only so that names resolve inside.
    pub dns_is_incidental: bool,
}

impl Wish {
    /// Adds the system's nameservers as the target `dns`, where that is missing and will be needed.
    pub fn new(
        args: &Run,
        profiles: &[LoadedProfile],
        plans: &mut Vec<TargetPlan>,
    ) -> Result<Option<Self>, Error> {
        let names_dns =
            profiles.iter().any(|loaded| loaded.profile().target_names().contains(&DNS));
        let given = plans.iter().find(|plan| plan.shape().name == DNS);
        let is_pointed = given.is_some_and(|plan| {
            plan.listen_addresses().iter().any(|address| address.port() != 0)
                || plan.shape().protocol != Protocol::Dns
        }) || args.setting.command.iter().any(|word| {
            ["{target:dns}", "BROWNOUT_TARGET_DNS"]
                .iter()
                .any(|name| word.to_string_lossy().contains(name))
        });
        let wish = Self {
            for_dns: names_dns && !is_pointed,
            for_dials: !DialCounter::is_available()
                && profiles.iter().any(|loaded| judges_dials(loaded.profile())),
            dns_is_incidental: !names_dns && given.is_none(),
        };
        match args.setting.isolate {
            Isolate::Never if !args.setting.publish.is_empty() => {
                return Err(Error::invalid(
                    "--publish has no use with --isolate never",
                    "leave one of them out",
                ));
            }
            Isolate::Never => return Ok(None),
            Isolate::Auto if !wish.for_dns && !wish.for_dials => return Ok(None),
            _ => {}
        }
        if given.is_none() {
            plans.push(ResolvConf::of_system().plan()?);
        }
        Ok(Some(wish))
    }

    pub fn grant(
        &self,
        args: &Run,
        plans: &mut [TargetPlan],
        traffic: &Handle,
    ) -> Result<Option<Isolation>, Error> {
        let is_resolver =
            |plan: &TargetPlan| plan.shape().name == DNS && plan.shape().protocol == Protocol::Dns;
        let nameservers = plans
            .iter()
            .find(|plan| is_resolver(plan))
            .map(TargetPlan::nameserver_addresses)
            .unwrap_or_default();
        let resolv_conf = ResolvConf::of_system()
            .with_nameservers(&nameservers[..nameservers.len().min(MAX_NAMESERVERS)]);
        let said = |dns: &'static str, dials| {
            [self.for_dns.then_some(dns), self.for_dials.then_some(dials)]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(", and ")
        };
        let isolation = match Isolation::start(&resolv_conf, traffic) {
            Err(error) if args.setting.isolate == Isolate::Auto => {
                output::note(format!(
                    "{error}\ngoing on without it: {}",
                    said(
                        "DNS faults reach only a subject that asks $BROWNOUT_TARGET_DNS",
                        "refused dials are not counted"
                    )
                ));
                return Ok(None);
            }
            isolation => isolation?,
        };
        if args.setting.isolate == Isolate::Auto {
            output::note(format!(
                "the subject gets a private network, so that {}",
                said("DNS faults reach its resolver", "its refused dials are counted")
            ));
        }
        args.setting.publish.iter().try_for_each(|publish| isolation.publish(*publish, traffic))?;
        for plan in plans {
            if is_resolver(plan) {
                plan.listen_as_nameservers();
            }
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
