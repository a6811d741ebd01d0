//! `brownout inject`: adds the sidecar to the workloads of a manifest stream.

mod pod;

use std::path::Path;

use brownout_profiles::document::{Document, read_text};
use brownout_profiles::suggest;
use brownout_server::Error;
use serde_json::Value;

use crate::args::Inject;
use crate::cluster::MANIFEST_FORMAT;
use crate::{Status, output, sources, yaml};
use pod::Wiring;

/// Each kind's API group, and where its pod template is.
const WORKLOADS: [(&str, &str, &str); 7] = [
    ("Pod", "", ""),
    ("Deployment", "apps", "/spec/template"),
    ("StatefulSet", "apps", "/spec/template"),
    ("DaemonSet", "apps", "/spec/template"),
    ("ReplicaSet", "apps", "/spec/template"),
    ("Job", "batch", "/spec/template"),
    ("CronJob", "batch", "/spec/jobTemplate/spec/template"),
];

struct Injection<'a> {
    args: &'a Inject,
    wiring: Wiring,
    /// Every workload, as KIND/NAME.
    seen: Vec<String>,
    notes: Vec<String>,
}

pub fn inject(args: &Inject) -> Result<Status, Error> {
    let reads_stdin = args.file == Path::new("-");
    if reads_stdin && args.profile.as_deref() == Some("-") {
        return Err(Error::invalid(
            "the profile and the manifests cannot both come from standard input",
            "put one of them in a file",
        ));
    }
    let mut injection =
        Injection { args, wiring: Wiring::new(args)?, seen: Vec::new(), notes: Vec::new() };
    let name = if reads_stdin { "stdin".into() } else { args.file.display().to_string() };
    let text = match reads_stdin {
        true => read_text(&name, std::io::stdin(), MANIFEST_FORMAT.max_bytes),
        false => read_text(&name, sources::open(&args.file)?, MANIFEST_FORMAT.max_bytes),
    }?;
    let mut stream = yaml::Stream::new(&text);
    for document in Document::read_all(&name, text.as_bytes(), MANIFEST_FORMAT)? {
        let (mut object, before) = (document.deserialize()?, injection.notes.len());
        injection.visit(&mut object, &document, "")?;
        if injection.notes.len() > before {
            stream.replace(document.line(), &object);
        }
    }
    injection.check_found(&name)?;
    injection.notes.iter().for_each(|note| output::note(brownout_engine::verdict::printable(note)));
    output::print_whole(&stream.to_string()).map(|()| Status::Pass)
}

impl Injection<'_> {
    fn visit(&mut self, object: &mut Value, document: &Document, path: &str) -> Result<(), Error> {
        let text = |pointer| {
            object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
        };
        let (kind, version, name) = (text("/kind"), text("/apiVersion"), text("/metadata/name"));
        if let Some(items) =
            object.get_mut("items").and_then(Value::as_array_mut).filter(|_| kind.ends_with("List"))
        {
            return items.iter_mut().enumerate().try_for_each(|(index, item)| {
                self.visit(item, document, &format!("{path}/items/{index}"))
            });
        }
        let group = version.rsplit_once('/').map_or("", |(group, _)| group);
        let Some((.., template)) = WORKLOADS
            .iter()
            .find(|(known, known_group, _)| (*known, *known_group) == (&kind, group))
        else {
            return Ok(());
        };
        let title = format!("{kind}/{name}");
        self.seen.push(title.clone());
        if !self.args.workload.is_empty()
            && !self.args.workload.iter().any(|wanted| is_named(&title, wanted))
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
                format!("{title}: {}", flaw.cause),
                flaw.hint,
            )
        })?;
        self.notes.push(format!("wired the container `{container}` of {title}"));
        Ok(())
    }

    fn check_found(&self, source: &str) -> Result<(), Error> {
        if self.seen.is_empty() {
            return Err(Error::invalid(
                format!("{source}: there is no workload"),
                "give a Pod, Deployment, StatefulSet, DaemonSet or Job; render Helm charts and kustomizations first",
            ));
        }
        match self
            .args
            .workload
            .iter()
            .find(|wanted| !self.seen.iter().any(|title| is_named(title, wanted)))
        {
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
