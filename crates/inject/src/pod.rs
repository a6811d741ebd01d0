//! Wires one pod template. An earlier wiring is undone first, so doing it twice changes nothing more.

use brownout_cluster::Fields;
use brownout_cluster::workload::{choose_container, container_names};
use brownout_profiles::Mistake;
use serde_json::{Value, json};

use crate::sidecar::{
    self, ACCOUNT, CONTAINER, CONTROL, POD_VARIABLE, PRIVATE, PROFILE_VARIABLE, SERVICE_VARIABLE,
    SHARED,
};
use crate::trust;
use crate::wiring::{SERVICE_VARIABLES, Wiring};

pub(super) const SHARED_VOLUME: &str = "brownout-shared";
const PRIVATE_VOLUME: &str = "brownout-private";
const RESOLV_CONF: &str = "/etc/resolv.conf";
const HOSTS: &str = "/etc/hosts";
const LOWEST_PORT: &str = "net.ipv4.ip_unprivileged_port_start";

pub(super) struct Flaw {
    pub path: &'static str,
    pub mistake: Mistake,
}

pub(super) fn flaw(path: &'static str, cause: impl Into<String>, hint: impl Into<String>) -> Flaw {
    Flaw { path, mistake: Mistake::new(cause, hint) }
}

impl Wiring<'_> {
    /// Gives the name of the container that it wired.
    pub fn apply(&self, pod: &mut Value, is_job: bool) -> Result<String, Flaw> {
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
        let (index, name) = self.choose(pod, earlier.as_deref())?;
        let spec = &mut pod["spec"];
        allow_low_ports(spec)?;
        self.check_way_to_services(spec)?;
        let has_no_token = spec["automountServiceAccountToken"] == false;
        let leads_service = !may_listen_on_443(spec)
            && spec["containers"][index]
                .items("/volumeMounts")
                .iter()
                .all(|it| it["mountPath"] != HOSTS);
        let subject = &mut spec["containers"][index];
        let own = if self.services.end_tls() { trust::wire(subject) } else { Default::default() };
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
        let copies = [(ACCOUNT, sidecar::ACCOUNT_COPY), (RESOLV_CONF, sidecar::RESOLV_CONF_COPY)];
        let copies =
            copies.into_iter().chain(leads_service.then_some((HOSTS, sidecar::HOSTS_COPY)));
        list(subject, "volumeMounts").extend(copies.map(|(path, below)| {
            json!({"name": SHARED_VOLUME, "mountPath": path, "subPath": below, "readOnly": true})
        }));

        variables.extend(
            self.profile
                .iter()
                .map(|text| json!({"name": PROFILE_VARIABLE, "value": literal(text)})),
        );
        variables.extend(
            leads_service.then(|| json!({"name": SERVICE_VARIABLE, "value": sidecar::SERVICE})),
        );
        variables.extend(self.wanted.grant_logs.then(|| {
            json!({"name": POD_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
        }));
        mounts.extend(
            [(SHARED_VOLUME, SHARED), (PRIVATE_VOLUME, PRIVATE)]
                .map(|(name, path)| json!({"name": name, "mountPath": path})),
        );
        mounts.extend(own.mounts);
        let fixed = ["sidecar".into(), format!("--subject={name}")]
            .into_iter()
            .chain(is_job.then(|| "--job".into()))
            .chain(own.arguments);
        let sidecar = json!({
            "name": CONTAINER,
            "image": self.wanted.image,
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

    /// The container's index and name.
    fn choose(&self, pod: &Value, earlier: Option<&str>) -> Result<(usize, String), Flaw> {
        let wanted = self.wanted.container.as_deref().or(earlier);
        let name = choose_container(pod, wanted, |_| "name the operator's with --container".into())
            .map_err(|mistake| Flaw { path: "/spec/containers", mistake })?;
        Ok((container_names(pod).iter().take_while(|other| **other != name).count(), name.into()))
    }

    /// Finds what in the pod would lead the subject past a service, or would need a service's port.
    fn check_way_to_services(&self, spec: &Value) -> Result<(), Flaw> {
        let aliases = spec.items("/hostAliases").iter().flat_map(|it| it.items("/hostnames"));
        let mut names = aliases.filter_map(Value::as_str);
        if let Some(name) = names.find(|name| self.services.claim(&name.to_ascii_lowercase())) {
            return Err(flaw(
                "/spec/hostAliases",
                format!("its `hostAliases` would lead {name} past the sidecar"),
                "remove that alias, and give its address as the service's `upstream`",
            ));
        }
        let containers = spec.items("/containers").iter().chain(spec.items("/initContainers"));
        let ports = Vec::from_iter(containers.flat_map(|container| container.items("/ports")));
        for (address, service) in self.services.listeners() {
            let port = address.port();
            if ports.iter().any(|it| it["containerPort"] == port && it["protocol"] != "UDP") {
                return Err(flaw(
                    "/spec/containers",
                    format!("it listens on port {port}, which the service `{service}` needs too"),
                    "move the container to another port",
                ));
            }
        }
        Ok(())
    }

    fn security(&self, spec: &Value) -> Value {
        let mut context = json!({
            "runAsNonRoot": !self.wanted.count_dials,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        // Kubernetes gives a capability to root alone. Otherwise the user is left to the image, or to OpenShift.
        if self.wanted.count_dials {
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
    if spec.items("/containers").iter().any(|container| container["name"] == CONTAINER) {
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
        trust::unwire(subject, &mut earlier);
        take(subject, "volumeMounts", is_ours);
        take(subject, "env", |variable| {
            is_one_of(&variable["name"], &SERVICE_VARIABLES)
                || variable.text("/name").starts_with("BROWNOUT_TARGET_")
        });
        list(subject, "volumeMounts")
            .extend(take(&mut earlier, "volumeMounts", |mount| !is_ours(mount)));
        list(subject, "env").extend(take(&mut earlier, "env", |variable| {
            !is_one_of(&variable["name"], &[PROFILE_VARIABLE, POD_VARIABLE, SERVICE_VARIABLE])
        }));
    }
    Ok(Some(name))
}

/// Then the sidecar keeps off that port, since a container could no longer bind it on all addresses.
fn may_listen_on_443(spec: &Value) -> bool {
    let containers = json!([spec["containers"], spec["initContainers"]]).to_string();
    containers.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == "443")
}

/// The sidecar is a nameserver, on port 53. Every Pod Security level allows this sysctl.
fn allow_low_ports(spec: &mut Value) -> Result<(), Flaw> {
    let sysctls = list(&mut spec["securityContext"], "sysctls");
    match sysctls.iter().find(|sysctl| sysctl["name"] == LOWEST_PORT) {
        None => sysctls.push(json!({"name": LOWEST_PORT, "value": "0"})),
        Some(sysctl) if sysctl.text("/value").parse().is_ok_and(|port: u16| port <= 53) => {}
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
        && !spec.items("/containers").is_empty()
        && spec.items("/containers").iter().chain(spec.items("/initContainers")).all(|container| {
            container["name"].is_string()
                && has_objects(container, "env")
                && has_objects(container, "volumeMounts")
        })
        && (context.is_null() || context.is_object() && has_objects(context, "sysctls"))
}

/// Makes the list if there is none.
pub(super) fn list<'a>(owner: &'a mut Value, key: &str) -> &'a mut Vec<Value> {
    if !owner[key].is_array() {
        owner[key] = json!([]);
    }
    owner[key].as_array_mut().unwrap_or_else(|| unreachable!("it has just been made a list"))
}

pub(super) fn take(owner: &mut Value, key: &str, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
    list(owner, key).extract_if(.., |item| wanted(item)).collect()
}

fn is_one_of(value: &Value, texts: &[&str]) -> bool {
    value.as_str().is_some_and(|text| texts.contains(&text.trim_end_matches('/')))
}

/// The kubelet expands `$(NAME)` and `$$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InjectSpec;

    fn wire(pod: &mut Value, container: Option<&str>) -> Result<String, String> {
        let wanted = InjectSpec {
            profiles: Vec::new(),
            caller_runs_steps: false,
            seed: None,
            workloads: Vec::new(),
            container: container.map(Into::into),
            image: "brownout".into(),
            targets: vec!["name=my-db,upstream=192.0.2.1:5432".into()],
            services: Vec::new(),
            count_dials: false,
            grant_logs: false,
        };
        Wiring::new(&wanted).unwrap().apply(pod, false).map_err(|flaw| flaw.mistake.cause)
    }

    #[test]
    fn the_api_servers_name_is_led_to_the_sidecar_unless_the_pod_needs_its_port() {
        for (flag, is_led) in [("--port=9443", true), ("--bind=:443", false)] {
            let mut pod = json!({"spec": {"containers": [{"name": "a", "args": [flag]}]}});
            wire(&mut pod, None).unwrap();
            let wired = pod.to_string();
            assert_eq!([HOSTS, SERVICE_VARIABLE].map(|it| wired.contains(it)), [is_led; 2]);
        }
    }

    #[test]
    fn the_named_container_beats_the_earlier_one_which_beats_the_default() {
        let mut pod = json!({"spec": {"containers": [{"name": "a"}, {"name": "b"}]}});
        assert_eq!(wire(&mut pod, None).unwrap_err(), "it has several containers: a, b");
        pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] = "a".into();
        assert_eq!(wire(&mut pod, None).unwrap(), "a");
        assert_eq!(wire(&mut pod, Some("b")).unwrap(), "b");
        let once = pod.clone();
        assert_eq!(wire(&mut pod, None).unwrap(), "b");
        assert_eq!(pod, once);
        let address = |name| {
            pod.named("/spec/containers", name)
                .named("/env", "BROWNOUT_TARGET_MY_DB")
                .text("/value")
        };
        assert_eq!([address("a"), address("b")], ["", "127.0.0.1:17500"]);
    }
}
