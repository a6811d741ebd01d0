//! `brownout inject`: adds the sidecar to the workloads of a manifest stream.

mod pod;
mod rights;
pub mod sidecar;
mod stream;
mod trust;
mod wiring;

use std::path::Path;

use brownout_base::Error;
use brownout_cluster::workload::template_pointer;
use brownout_cluster::{Fields, MANIFEST_FORMAT};
use brownout_host::files;
use brownout_profiles::document::{Document, read_text, to_yaml};
use brownout_profiles::suggest;
use serde_json::Value;
pub use wiring::InjectSpec;
use wiring::Wiring;

struct Injection<'a> {
    spec: &'a InjectSpec,
    wiring: Wiring<'a>,
    /// Every workload, as KIND/NAME.
    seen: Vec<String>,
    wired: Vec<Wired>,
    /// The Roles and RoleBindings that the sidecars need.
    rights: Vec<Value>,
}

pub struct Wired {
    /// As KIND/NAME.
    pub workload: String,
    pub container: String,
}

/// Gives the new manifests, and what was wired in them. A `file` of `-` is standard input.
pub fn inject(file: &Path, spec: &InjectSpec) -> Result<(String, Vec<Wired>), Error> {
    let reads_stdin = file == Path::new("-");
    let mut injection = Injection {
        spec,
        wiring: Wiring::new(spec)?,
        seen: Vec::new(),
        wired: Vec::new(),
        rights: Vec::new(),
    };
    let name = if reads_stdin { "stdin".into() } else { file.display().to_string() };
    let text = match reads_stdin {
        true => read_text(&name, std::io::stdin(), MANIFEST_FORMAT.max_bytes),
        false => read_text(&name, files::open(file)?, MANIFEST_FORMAT.max_bytes),
    }?;
    let mut stream = stream::Stream::new(&text);
    let mut given = Vec::new();
    for document in Document::read_all(&name, text.as_bytes(), MANIFEST_FORMAT)? {
        let mut object = document.deserialize()?;
        let before = injection.wired.len();
        injection.visit(&mut object, &document, "")?;
        if injection.wired.len() > before {
            stream.replace(document.line(), &object);
        }
        given.push(object);
    }
    injection.check_found(&name)?;
    let mut manifests = stream.to_string();
    for object in injection.rights.iter().filter(|object| !given.contains(object)) {
        manifests += &format!("\n---\n{}", to_yaml(object));
    }
    Ok((manifests, injection.wired))
}

/// Wires the pod template of a workload that is deployed.
pub fn wire_template(title: &str, template: &mut Value, spec: &InjectSpec) -> Result<(), Error> {
    let wired = Wiring::new(spec)?.apply(template, false);
    wired.map(drop).map_err(|flaw| Error::in_setting(title, &flaw.mistake))
}

impl Injection<'_> {
    fn visit(&mut self, object: &mut Value, document: &Document, path: &str) -> Result<(), Error> {
        let kind = object.kind().to_owned();
        if let Some(items) =
            object.get_mut("items").and_then(Value::as_array_mut).filter(|_| kind.ends_with("List"))
        {
            return items.iter_mut().enumerate().try_for_each(|(index, item)| {
                self.visit(item, document, &format!("{path}/items/{index}"))
            });
        }
        let Some(template) = template_pointer(object) else { return Ok(()) };
        let title = format!("{kind}/{}", object.name());
        self.seen.push(title.clone());
        if !self.spec.workloads.is_empty()
            && !self.spec.workloads.iter().any(|wanted| is_named(&title, wanted))
        {
            return Ok(());
        }
        let wired = object
            .pointer_mut(template)
            .ok_or_else(|| pod::flaw("", "it has no pod template", "correct the manifest"))
            .and_then(|pod| self.wiring.apply(pod, kind.ends_with("Job")));
        let container = wired.map_err(|flaw| {
            document.error_at(
                format!("{path}{template}{}", flaw.path).trim_start_matches('/'),
                format!("{title}: {}", flaw.mistake.cause),
                flaw.mistake.fix,
            )
        })?;
        if self.spec.grant_logs {
            self.rights.extend(rights::to_read_logs(object, template));
        }
        self.wired.push(Wired { workload: title, container });
        Ok(())
    }

    fn check_found(&self, source: &str) -> Result<(), Error> {
        if self.seen.is_empty() {
            return Err(Error::invalid(
                format!("{source}: there is no workload"),
                "give a Pod, Deployment, StatefulSet, DaemonSet or Job; render Helm charts and kustomizations first",
            ));
        }
        let is_seen = |wanted: &str| self.seen.iter().any(|title| is_named(title, wanted));
        match self.spec.workloads.iter().find(|wanted| !is_seen(wanted)) {
            Some(missing) => Err(Error::invalid(
                format!("{source}: there is no workload named `{missing}`"),
                suggest(missing, &self.seen),
            )),
            None => Ok(()),
        }
    }
}

fn is_named(title: &str, wanted: &str) -> bool {
    title.eq_ignore_ascii_case(wanted)
        || title.split_once('/').is_some_and(|(_, name)| name == wanted)
}
