//! What a sidecar is to be started with, whichever pod it goes into.

use std::sync::Arc;

use brownout_base::Error;
use brownout_profiles::TargetShape;
use brownout_project::access::APISERVER;
use brownout_project::profiles::Found;
use brownout_project::targets::variable_name;
use brownout_proxy::tls::Issuer;
use brownout_server::TargetSpec;
use brownout_services::{PodService, PodServices};

use crate::sidecar::{self, APISERVER_PORT};

pub(super) const SERVICE_VARIABLES: [&str; 2] =
    ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"];
const FIRST_TARGET_PORT: usize = 17_500;
/// Linux takes 128 KiB in one variable or argument.
const MAX_TEXT_BYTES: usize = 120 << 10;

pub struct InjectSpec {
    /// What the pod starts with: one, or none.
    pub profiles: Vec<Found>,
    /// Otherwise nobody would run the `steps` of that profile.
    pub caller_runs_steps: bool,
    pub seed: Option<u64>,
    /// As NAME or KIND/NAME. With none, all are wired.
    pub workloads: Vec<String>,
    pub container: Option<String>,
    pub image: String,
    /// Each in the syntax of `--target`.
    pub targets: Vec<String>,
    pub services: Vec<PodService>,
    pub count_dials: bool,
    /// The sidecar gets the right to read its pod's status and logs, and uses it.
    pub grant_logs: bool,
}

pub(super) struct Wiring<'a> {
    pub wanted: &'a InjectSpec,
    pub services: PodServices<'a>,
    pub needs_apiserver: bool,
    pub arguments: Vec<String>,
    pub profile: Option<&'a str>,
    /// What the subject gets.
    pub variables: Vec<(String, String)>,
}

impl<'a> Wiring<'a> {
    pub fn new(wanted: &'a InjectSpec) -> Result<Self, Error> {
        let [host, port] = SERVICE_VARIABLES.map(String::from);
        let mut wiring = Self {
            wanted,
            services: PodServices::new(&wanted.services)?,
            needs_apiserver: false,
            arguments: wanted.seed.iter().map(|seed| format!("--seed={seed}")).collect(),
            profile: None,
            variables: vec![(host, "127.0.0.1".into()), (port, APISERVER_PORT.to_string())],
        };
        let mut shapes = wiring.add_targets()?;
        wiring.add_services(&mut shapes)?;
        wiring.add_profile(&shapes).map(|()| wiring)
    }

    /// Gives all that the sidecar will have.
    fn add_targets(&mut self) -> Result<Vec<TargetShape>, Error> {
        let mut specs = Vec::new();
        for (mut text, port) in self.wanted.targets.iter().cloned().zip(FIRST_TARGET_PORT..) {
            if !text.contains("listen=") {
                text += &format!(",listen=127.0.0.1:{port}");
            }
            let spec: TargetSpec =
                text.parse().map_err(|cause| Error::invalid(format!("--target {text}"), cause))?;
            if spec.names_files() {
                return Err(Error::invalid(
                    "--target: the sidecar has none of this machine's files",
                    "leave out the certificates and `protocol`, so that TLS passes through",
                ));
            }
            self.arguments.push(format!("--target={text}"));
            specs.push(spec);
        }
        let mut shapes = sidecar::shapes().to_vec();
        for plan in TargetSpec::plan_all(&specs)? {
            let shape = plan.shape();
            let name = &shape.name;
            let addresses = plan.listen_addresses();
            if shapes.iter().any(|known| known.name == *name)
                || addresses.iter().any(|address| address.port() == 0)
            {
                return Err(Error::invalid(
                    format!(
                        "--target name={name}: the sidecar has that name already, or cannot tell the subject its port"
                    ),
                    "use another name than `apiserver` and `dns`, and no port 0",
                ));
            }
            let addresses: Vec<_> = addresses.iter().map(ToString::to_string).collect();
            self.variables.push((variable_name("BROWNOUT_TARGET", name), addresses.join(",")));
            shapes.push(shape);
        }
        Ok(shapes)
    }

    fn add_services(&mut self, shapes: &mut Vec<TargetShape>) -> Result<(), Error> {
        let plans = self.services.plans(&Arc::new(Issuer::new()?))?;
        for (service, plan) in self.wanted.services.iter().zip(plans) {
            let name = &service.name;
            if shapes.iter().any(|known| known.name == *name) {
                return Err(Error::invalid(
                    format!("both a service and a --target are named `{name}`"),
                    "rename one of them",
                ));
            }
            let text = serde_json::to_string(service).map_err(Error::internal)?;
            if text.len() > MAX_TEXT_BYTES {
                return Err(Error::invalid(
                    format!("the service `{name}` is over the sidecar's limit of 120 KiB"),
                    "leave only its server's authority in `upstream-ca`",
                ));
            }
            self.arguments.push(format!("--service={text}"));
            shapes.push(plan.shape());
        }
        Ok(())
    }

    fn add_profile(&mut self, shapes: &[TargetShape]) -> Result<(), Error> {
        let [Found { source, params, loaded }, more @ ..] = &self.wanted.profiles[..] else {
            return Ok(());
        };
        let profile = loaded.profile();
        let has_unrun_steps = !profile.steps.is_empty() && !self.wanted.caller_runs_steps;
        if !more.is_empty() || source.text.len() > MAX_TEXT_BYTES || has_unrun_steps {
            return Err(Error::invalid(
                "the sidecar starts with one profile, of at most 120 KiB and with no `steps`",
                "apply others with `brownout ctl --pod NS/NAME apply`",
            ));
        }
        loaded.check_targets(shapes)?;
        self.needs_apiserver = profile.target_names().contains(&APISERVER);
        self.arguments.push(format!("--profile-name={}", profile.name));
        self.arguments.extend(params.iter().map(|(name, value)| format!("--set={name}={value}")));
        self.profile = Some(&source.text);
        Ok(())
    }
}
