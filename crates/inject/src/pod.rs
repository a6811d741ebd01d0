//! Wires one pod template. An earlier wiring is undone first, so doing it twice changes nothing more.

use brownout_base::Error;
use brownout_profiles::suggest;
use brownout_project::access::APISERVER;
use brownout_project::profiles::Found;
use brownout_project::targets::variable_name;
use brownout_server::TargetSpec;
use serde_json::{Value, json};

use crate::sidecar::{
    self, ACCOUNT, APISERVER_PORT, CONTAINER, CONTROL, POD_VARIABLE, PRIVATE, PROFILE_VARIABLE,
    SHARED,
};

const SHARED_VOLUME: &str = "brownout-shared";
const PRIVATE_VOLUME: &str = "brownout-private";
const RESOLV_CONF: &str = "/etc/resolv.conf";
const SERVICE_VARIABLES: [&str; 2] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"];
const LOWEST_PORT: &str = "net.ipv4.ip_unprivileged_port_start";
const FIRST_TARGET_PORT: usize = 17_500;
/// Linux takes 128 KiB in one variable.
const MAX_PROFILE_BYTES: usize = 120 << 10;

pub struct InjectSpec {
    /// What the pod starts with: one, or none.
    pub profiles: Vec<Found>,
    pub seed: Option<u64>,
    /// As NAME or KIND/NAME. With none, all are wired.
    pub workloads: Vec<String>,
    pub container: Option<String>,
    pub image: String,
    /// Each in the syntax of `--target`.
    pub targets: Vec<String>,
    pub count_dials: bool,
    /// The sidecar gets the right to read its pod's status and logs, and uses it.
    pub grant_logs: bool,
}

pub(super) struct Flaw {
    pub path: &'static str,
    pub cause: String,
    pub hint: String,
}

pub(super) fn flaw(path: &'static str, cause: impl Into<String>, hint: impl Into<String>) -> Flaw {
    Flaw { path, cause: cause.into(), hint: hint.into() }
}

pub(super) struct Wiring {
    image: String,
    container: Option<String>,
    count_dials: bool,
    reads_logs: bool,
    needs_apiserver: bool,
    arguments: Vec<String>,
    profile: Option<String>,
    /// What the subject gets.
    variables: Vec<(String, String)>,
}

impl Wiring {
    pub fn new(wanted: &InjectSpec) -> Result<Self, Error> {
        let mut wiring = Self {
            image: wanted.image.clone(),
            container: wanted.container.clone(),
            count_dials: wanted.count_dials,
            reads_logs: wanted.grant_logs,
            needs_apiserver: false,
            arguments: wanted.seed.iter().map(|seed| format!("--seed={seed}")).collect(),
            profile: None,
            variables: SERVICE_VARIABLES
                .map(String::from)
                .into_iter()
                .zip(["127.0.0.1".into(), APISERVER_PORT.to_string()])
                .collect(),
        };
        let mut specs = Vec::new();
        for (index, text) in wanted.targets.iter().enumerate() {
            let text = if text.contains("listen=") {
                text.clone()
            } else {
                format!("{text},listen=127.0.0.1:{}", FIRST_TARGET_PORT + index)
            };
            let spec: TargetSpec =
                text.parse().map_err(|cause| Error::invalid(format!("--target {text}"), cause))?;
            if spec.names_files() {
                return Err(Error::invalid(
                    "--target: the sidecar has none of this machine's files",
                    "leave out the certificates and `protocol`, so that TLS passes through",
                ));
            }
            wiring.arguments.push(format!("--target={text}"));
            specs.push(spec);
        }
        let mut shapes = sidecar::shapes().to_vec();
        for plan in TargetSpec::plan_all(&specs)? {
            let shape = plan.shape();
            let addresses = plan.listen_addresses();
            if shapes.iter().any(|known| known.name == shape.name)
                || addresses.iter().any(|address| address.port() == 0)
            {
                return Err(Error::invalid(
                    format!(
                        "--target name={}: the sidecar has that name already, or cannot tell the subject its port",
                        shape.name
                    ),
                    "use another name than `apiserver` and `dns`, and no port 0",
                ));
            }
            wiring.variables.push((
                variable_name("BROWNOUT_TARGET", &shape.name),
                addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
            ));
            shapes.push(shape);
        }
        if let Some(Found { source, params, loaded }) = wanted.profiles.last() {
            if wanted.profiles.len() > 1
                || source.text.len() > MAX_PROFILE_BYTES
                || !loaded.profile().steps.is_empty()
            {
                return Err(Error::invalid(
                    "the sidecar starts with one profile, of at most 120 KiB and with no `steps`",
                    "apply others with `brownout ctl --pod NS/NAME apply`",
                ));
            }
            loaded.check_targets(&shapes)?;
            wiring.needs_apiserver = loaded.profile().target_names().contains(&APISERVER);
            wiring.arguments.push(format!("--profile-name={}", loaded.profile().name));
            wiring
                .arguments
                .extend(params.iter().map(|(name, value)| format!("--set={name}={value}")));
            wiring.profile = Some(source.text.clone());
        }
        Ok(wiring)
    }

    /// Gives the name of the container that it wired.
    pub fn apply(&self, pod: &mut Value, is_job: bool) -> Result<String, Flaw> {
        let default = pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"]
            .as_str()
            .map(str::to_owned);
        let spec = pod.get_mut("spec").filter(|spec| is_well_formed(spec)).ok_or_else(|| {
            flaw(
                "/spec",
                "its pod spec is malformed",
                "check it with `kubectl apply --dry-run=server`",
            )
        })?;
        if spec["hostNetwork"] == true {
            return Err(flaw(
                "/spec/hostNetwork",
                "with hostNetwork, a sidecar would share the node's ports",
                "fault it from the node, with `brownout serve --capture` or deploy/daemonset.yaml; or choose others with --workload",
            ));
        }
        let earlier = unwire(spec)?;
        let index = self.choose(spec, earlier.or(default))?;
        allow_low_ports(spec)?;
        let has_no_token = spec["automountServiceAccountToken"] == false;
        let subject = &mut spec["containers"][index];
        let name = subject["name"].as_str().unwrap_or_default().to_owned();
        // What the subject had in these places, the sidecar gets.
        let mut variables =
            take(subject, "env", |variable| is_one_of(&variable["name"], &SERVICE_VARIABLES));
        let mut mounts = take(subject, "volumeMounts", |mount| {
            is_one_of(&mount["mountPath"], &[ACCOUNT, RESOLV_CONF])
        });
        if self.needs_apiserver
            && has_no_token
            && !mounts.iter().any(|mount| mount["mountPath"] == ACCOUNT)
        {
            return Err(flaw(
                "/spec/automountServiceAccountToken",
                "it has no service account, so it does not call the API server",
                "choose another with --workload, or another profile",
            ));
        }
        // First, so that its own variables and arguments can refer to them.
        list(subject, "env").splice(
            ..0,
            self.variables.iter().map(|(name, value)| json!({"name": name, "value": value})),
        );
        list(subject, "volumeMounts").extend([(ACCOUNT, sidecar::ACCOUNT_COPY), (RESOLV_CONF, sidecar::RESOLV_CONF_COPY)].map(|(path, below)| {
            json!({"name": SHARED_VOLUME, "mountPath": path, "subPath": below, "readOnly": true})
        }));

        variables.extend(
            self.profile
                .iter()
                .map(|text| json!({"name": PROFILE_VARIABLE, "value": literal(text)})),
        );
        variables.extend(self.reads_logs.then(|| {
            json!({"name": POD_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
        }));
        mounts.extend(
            [(SHARED_VOLUME, SHARED), (PRIVATE_VOLUME, PRIVATE)]
                .map(|(name, path)| json!({"name": name, "mountPath": path})),
        );
        let fixed = ["sidecar".into(), format!("--subject={name}")]
            .into_iter()
            .chain(is_job.then(|| "--job".into()));
        let sidecar = json!({
            "name": CONTAINER,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "restartPolicy": "Always",
            "args": fixed.chain(self.arguments.iter().cloned()).map(|argument| literal(&argument)).collect::<Vec<_>>(),
            "env": variables,
            "volumeMounts": mounts,
            "startupProbe": {"exec": {"command": ["/brownout", "ctl", "--control", CONTROL, "status"]}, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 120},
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
            "securityContext": self.security(spec),
        });
        // Last, so that little comes between its start and the subject's.
        list(spec, "initContainers").push(sidecar);
        list(spec, "volumes").extend(
            [SHARED_VOLUME, PRIVATE_VOLUME]
                .map(|name| json!({"name": name, "emptyDir": {"medium": "Memory"}})),
        );
        Ok(name)
    }

    fn choose(&self, spec: &Value, default: Option<String>) -> Result<usize, Flaw> {
        let names: Vec<_> =
            items(spec, "containers").filter_map(|container| container["name"].as_str()).collect();
        match self.container.as_ref().or(default.as_ref()) {
            Some(wanted) => names.iter().position(|name| name == wanted).ok_or_else(|| {
                flaw(
                    "/spec/containers",
                    format!("it has no container named `{wanted}`"),
                    suggest(wanted, &names),
                )
            }),
            None if names.len() == 1 => Ok(0),
            None => Err(flaw(
                "/spec/containers",
                format!("it has several containers: {}", names.join(", ")),
                "name the operator's with --container",
            )),
        }
    }

    fn security(&self, spec: &Value) -> Value {
        let mut context = json!({
            "runAsNonRoot": !self.count_dials,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        // Kubernetes gives a capability to root alone. Otherwise the user is left to the image, or to OpenShift.
        if self.count_dials {
            context["runAsUser"] = json!(0);
            context["capabilities"]["add"] = json!(["NET_RAW"]);
        } else if spec["securityContext"]["runAsUser"] == 0 {
            context["runAsUser"] = json!(65_532);
        }
        context
    }
}

/// Gives back to the subject what an earlier sidecar took, and says which container that was.
fn unwire(spec: &mut Value) -> Result<Option<String>, Flaw> {
    let name_is_taken = || {
        flaw(
            "/spec",
            format!("it has a container of its own named `{CONTAINER}`"),
            "rename that container",
        )
    };
    if items(spec, "containers").any(|container| container["name"] == CONTAINER) {
        return Err(name_is_taken());
    }
    let Some(mut earlier) =
        take(spec, "initContainers", |container| container["name"] == CONTAINER).pop()
    else {
        return Ok(None);
    };
    let name = sidecar::subject_of(&earlier).ok_or_else(name_is_taken)?.to_owned();
    let is_ours = |item: &Value| is_one_of(&item["name"], &[SHARED_VOLUME, PRIVATE_VOLUME]);
    take(spec, "volumes", is_ours);
    if let Some(subject) =
        list(spec, "containers").iter_mut().find(|container| container["name"] == name.as_str())
    {
        take(subject, "volumeMounts", is_ours);
        take(subject, "env", |variable| {
            is_one_of(&variable["name"], &SERVICE_VARIABLES)
                || variable["name"]
                    .as_str()
                    .is_some_and(|name| name.starts_with("BROWNOUT_TARGET_"))
        });
        list(subject, "volumeMounts")
            .extend(take(&mut earlier, "volumeMounts", |mount| !is_ours(mount)));
        list(subject, "env").extend(take(&mut earlier, "env", |variable| {
            !is_one_of(&variable["name"], &[PROFILE_VARIABLE, POD_VARIABLE])
        }));
    }
    Ok(Some(name))
}

/// The sidecar is a nameserver, on port 53. Every Pod Security level allows this sysctl.
fn allow_low_ports(spec: &mut Value) -> Result<(), Flaw> {
    let sysctls = list(&mut spec["securityContext"], "sysctls");
    match sysctls.iter().find(|sysctl| sysctl["name"] == LOWEST_PORT) {
        None => sysctls.push(json!({"name": LOWEST_PORT, "value": "0"})),
        Some(sysctl)
            if sysctl["value"]
                .as_str()
                .and_then(|port| port.parse::<u16>().ok())
                .is_some_and(|port| port <= 53) => {}
        Some(_) => {
            return Err(flaw(
                "/spec/securityContext/sysctls",
                format!("its {LOWEST_PORT} keeps the sidecar from port 53"),
                "set it to \"53\" or lower",
            ));
        }
    }
    Ok(())
}

/// Whether all that gets edited has the right type.
fn is_well_formed(spec: &Value) -> bool {
    let has_objects = |owner: &Value, key: &str| {
        owner[key].is_null()
            || owner[key].as_array().is_some_and(|all| all.iter().all(Value::is_object))
    };
    let context = &spec["securityContext"];
    ["containers", "initContainers", "volumes"].iter().all(|key| has_objects(spec, key))
        && items(spec, "containers").next().is_some()
        && items(spec, "containers").chain(items(spec, "initContainers")).all(|container| {
            container["name"].is_string()
                && has_objects(container, "env")
                && has_objects(container, "volumeMounts")
        })
        && (context.is_null() || context.is_object() && has_objects(context, "sysctls"))
}

fn items<'a>(owner: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    owner[key].as_array().into_iter().flatten()
}

/// Makes the list if there is none.
fn list<'a>(owner: &'a mut Value, key: &str) -> &'a mut Vec<Value> {
    if !owner[key].is_array() {
        owner[key] = json!([]);
    }
    owner[key].as_array_mut().unwrap_or_else(|| unreachable!("it has just been made a list"))
}

fn take(owner: &mut Value, key: &str, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
    list(owner, key).extract_if(.., |item| wanted(item)).collect()
}

fn is_one_of(value: &Value, texts: &[&str]) -> bool {
    value.as_str().is_some_and(|text| texts.contains(&text.trim_end_matches('/')))
}

/// The kubelet expands `$(NAME)` and `$$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}
