//! Has the subject trust the certificates that stand for services, and takes that back.

use std::path::Path;

use brownout_cluster::Fields;
use brownout_services::trust::{self, JAVA_OPTIONS};
use serde_json::{Value, json};

use crate::pod::{SHARED_VOLUME, list, take};
use crate::sidecar::{OWN_AUTHORITIES, TRUST, TRUST_COPY};

/// A variable of the subject's own stays where it is, under this prefix, since its value may come from a Secret.
const SET_ASIDE: &str = "BROWNOUT_OWN_";

/// What the sidecar needs in order to add the authorities that the subject has mounted for itself.
#[derive(Default)]
pub(super) struct OwnAuthorities {
    pub arguments: Vec<String>,
    pub mounts: Vec<Value>,
}

pub(super) fn wire(subject: &mut Value) -> OwnAuthorities {
    let inherited = |name: &str| {
        let is_set = subject.items("/env").iter().any(|variable| variable["name"] == name);
        is_set.then(|| format!("$({SET_ASIDE}{name})"))
    };
    let mut own = OwnAuthorities::default();
    for (name, value) in trust::variables(Path::new(TRUST), &inherited) {
        let earlier = subject.named("/env", &name).text("/value");
        if name != JAVA_OPTIONS {
            own.add(subject, Path::new(earlier));
        }
        let variables = list(subject, "env");
        for variable in variables.iter_mut().filter(|variable| variable["name"] == name.as_str()) {
            variable["name"] = format!("{SET_ASIDE}{name}").into();
        }
        variables.push(json!({"name": name, "value": value.to_string_lossy()}));
    }
    list(subject, "volumeMounts").push(
        json!({"name": SHARED_VOLUME, "mountPath": TRUST, "subPath": TRUST_COPY, "readOnly": true}),
    );
    own
}

impl OwnAuthorities {
    /// A file of the subject's image is out of the sidecar's reach.
    fn add(&mut self, subject: &Value, file: &Path) {
        let holders = subject.items("/volumeMounts").iter().filter_map(|mount| {
            let below = file.strip_prefix(mount["mountPath"].as_str()?).ok()?;
            Some((mount, below))
        });
        let Some((mount, below)) = holders.min_by_key(|(_, below)| below.as_os_str().len()) else {
            return;
        };
        let place = format!("{OWN_AUTHORITIES}/{}", self.mounts.len());
        let file = Path::new(&place).join(below);
        self.arguments.push(format!("--authorities={}", file.components().as_path().display()));
        let copy = self.mounts.push_mut(mount.clone());
        copy["mountPath"] = place.into();
        copy["readOnly"] = true.into();
    }
}

pub(super) fn unwire(subject: &mut Value, sidecar: &mut Value) {
    take(sidecar, "volumeMounts", |mount| mount.text("/mountPath").starts_with(OWN_AUTHORITIES));
    take(subject, "env", |variable| variable.text("/value").contains(TRUST));
    for variable in list(subject, "env") {
        if let Some(name) = variable.text("/name").strip_prefix(SET_ASIDE).map(str::to_owned) {
            variable["name"] = name.into();
        }
    }
}

#[test]
fn a_subjects_own_authorities_and_options_are_kept_and_come_back() {
    let original = json!({
        "env": [{"name": "SSL_CERT_FILE", "value": "/own/ca.pem"}, {"name": JAVA_OPTIONS, "valueFrom": {}}],
        "volumeMounts": [{"name": "own", "mountPath": "/own"}],
    });
    let mut subject = original.clone();
    let own = wire(&mut subject);
    assert_eq!(own.arguments, [format!("--authorities={OWN_AUTHORITIES}/0/ca.pem")]);
    let value = |name| subject.named("/env", name).text("/value");
    assert!(value("SSL_CERT_FILE").starts_with(TRUST));
    assert!(value(JAVA_OPTIONS).starts_with("$(BROWNOUT_OWN_JAVA_TOOL_OPTIONS) "));

    let mut sidecar = json!({"volumeMounts": own.mounts});
    unwire(&mut subject, &mut sidecar);
    assert_eq!(subject["env"], original["env"]);
    assert_eq!(sidecar["volumeMounts"], json!([]));
}
