//! What a subject said and dialed in one rehearsal, and what that shows it to lack.

use std::collections::BTreeSet;

use brownout_cluster::{Collection, Fields};
use brownout_journal::{Egress, Event, Rejection};
use brownout_report::service_entries;
use brownout_server::Server;
use regex::Regex;
use serde_json::Value;

use crate::Need;
use crate::draft::{Draft, SERVICES};

const LINES_SHOWN: usize = 6;
const LINE_CHARACTERS: usize = 300;

#[derive(Clone, Default)]
pub(super) struct Symptoms {
    lines: Vec<String>,
    hosts: BTreeSet<String>,
    /// Those that it asked for and the cluster lacks, as PLURAL.GROUP.
    unknown_resources: BTreeSet<String>,
}

impl Symptoms {
    pub fn in_journal(server: &Server) -> Self {
        let mut symptoms = Self::default();
        for entry in server.journal().read(0, usize::MAX).1 {
            match &entry.record.event {
                Event::SubjectOutput { line, .. } => symptoms.lines.push(gist(line)),
                Event::Egress {
                    what: Egress::Barred { host } | Egress::Unresolved { host },
                    ..
                } => {
                    symptoms.hosts.insert(host.clone());
                }
                Event::Response { reply, .. }
                    if reply.rejection == Some(Rejection::UnknownResource) =>
                {
                    let asked = entry.call.as_deref().and_then(Collection::of_call);
                    symptoms.unknown_resources.extend(asked.map(|it| it.resource()));
                }
                _ => {}
            }
        }
        symptoms
    }

    /// The last lines that tell of trouble, or else the last lines.
    fn complaints(&self) -> Vec<String> {
        let trouble =
            Regex::new(r"(?i)error|fail|fatal|panic|exception|unable|missing|required|^[EF]\d{4} ");
        let trouble = trouble.expect("it is valid");
        let is_frame = |line: &str| line.starts_with([' ', '\t']) || line.trim().is_empty();
        let said = Vec::from_iter(self.lines.iter().filter(|line| !is_frame(line)));
        let mut lines = Vec::from_iter(said.iter().copied().filter(|line| trouble.is_match(line)));
        if lines.is_empty() {
            lines = said;
        }
        lines.dedup();
        let last = &lines[lines.len().saturating_sub(LINES_SHOWN)..];
        last.iter().map(|line| line.chars().take(LINE_CHARACTERS).collect()).collect()
    }

    /// One that it complains of, and has no value for.
    fn missing_variable(&self, draft: &Draft) -> Option<String> {
        let lack =
            r"(?i)missing|required|must be|not (set|found|defined|provided)|unset|empty|KeyError";
        let lack = Regex::new(lack).expect("it is valid");
        let name =
            Regex::new(r"\b[A-Z][A-Z0-9]*(_[A-Z0-9]+)+\b|\bNAMESPACE\b").expect("it is valid");
        let is_given = |name: &str| {
            let mut of_pod =
                draft.install.workload.iter().map(|it| it.container.named("/env", name));
            draft.variables.contains_key(name)
                || of_pod.any(|it| !it.text("/value").is_empty() || it["valueFrom"].is_object())
        };
        let complaints = self.complaints();
        let lines = complaints.iter().rev().filter(|line| lack.is_match(line));
        let mut names = lines.flat_map(|line| name.find_iter(line)).map(|found| found.as_str());
        names.find(|name| !is_given(name)).map(String::from)
    }

    /// What it calls a secret that it complains of having none of.
    fn missing_secret(&self) -> Option<String> {
        let lack =
            r"(?i)\b(?:missing|no|empty) ((?:\w+ )?(?:token|password|credentials|api key))\b";
        let lack = Regex::new(lack).expect("it is valid");
        self.complaints().iter().find_map(|line| Some(lack.captures(line)?[1].to_owned()))
    }

    /// One that it complains of, by an absolute path.
    fn missing_file(&self) -> Option<String> {
        let lack = r#"(?i)(/[\w./-]+):? \(?no such file or directory|no such file or directory: '(/[^']+)"#;
        let lack = Regex::new(lack).expect("it is valid");
        let complaints = self.complaints();
        let found = complaints.iter().find_map(|line| lack.captures(line))?;
        Some(found.get(1).or(found.get(2))?.as_str().into())
    }

    /// One that `fact` blames. Operators look for those of optional add-ons too.
    pub fn missing_crd(&self, fact: &str) -> Option<&String> {
        self.unknown_resources.iter().find(|name| fact.contains(*name))
    }

    /// An entry to fill in for each host that nobody served.
    pub fn suggest_services(&self, draft: &mut Draft) {
        let hosts = Vec::from_iter(self.hosts.iter().map(String::as_str));
        service_entries(&hosts).into_iter().for_each(|entry| draft.remark(SERVICES, entry));
    }

    /// Returns whether it has changed the draft.
    pub fn repair(&self, draft: &mut Draft) -> bool {
        self.supply_crds(draft) || self.supply_variable(draft)
    }

    /// Those of a group that it complains of.
    fn supply_crds(&self, draft: &mut Draft) -> bool {
        let (complaints, apis) = (self.complaints().concat(), &mut draft.install.apis);
        let earlier = apis.borrowed.len();
        let missed = apis.spare.extract_if(.., |crd| complaints.contains(crd.text("/spec/group")));
        apis.borrowed.extend(missed);
        apis.borrowed.len() > earlier
    }

    /// One whose value follows from its name.
    fn supply_variable(&self, draft: &mut Draft) -> bool {
        let Some(name) = self.missing_variable(draft) else { return false };
        let namespace = || draft.namespace.clone().unwrap_or_else(|| "default".into());
        let value = match name.rsplit('_').next() {
            Some("NAMESPACE" | "NAMESPACES") => namespace(),
            Some("IMAGE") => "registry.invalid/image:latest".into(),
            Some("NAME") if name.contains("POD") || name.contains("OPERATOR") => "operator".into(),
            _ => return false,
        };
        draft.remark("env", format!("It asks for {name}, so that has a made-up value."));
        draft.variables.insert(name, value);
        true
    }

    /// `otherwise` is what it needs if the symptoms show nothing better. `fact` is what happened.
    pub fn need(&self, draft: &Draft, fact: String, otherwise: &str) -> Need {
        let hosts = Vec::from_iter(self.hosts.iter().map(String::as_str)).join(", ");
        let needs = [
            self.missing_crd(&fact).map(|it| format!("the CRD {it}: give its file under `apply`.")),
            self.missing_variable(draft).map(|it| format!("a value for {it}: give it under `env`.")),
            self.missing_secret().map(|it| format!("its {it}: give that under `env`, or in a Secret under `apply`.")),
            self.missing_file().map(|it| {
                format!("{it}, which its image would have: lead it to a copy, with a flag or under `env`.")
            }),
            (!hosts.is_empty()).then(|| format!(
                "a server for {hosts}: fill in its entry under `services`, or name the host under `allow`."
            )),
        ];
        let what = needs.into_iter().flatten().next().unwrap_or_else(|| otherwise.into());
        let said = self.complaints().into_iter().map(|line| format!("| {line}"));
        Need { what, evidence: [fact].into_iter().chain(said).collect() }
    }
}

/// In a JSON line, the error comes after so much else that it would be cut off.
fn gist(line: &str) -> String {
    let entry: Value = serde_json::from_str(line).unwrap_or_default();
    match (entry["msg"].as_str(), entry["error"].as_str()) {
        (Some(message), Some(error)) => format!("error: {message}: {error}"),
        _ => line.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::install::Install;
    use crate::survey::Survey;

    #[test]
    fn a_namespace_is_supplied_and_a_token_or_a_server_is_asked_for() {
        let folder = tempfile::tempdir().unwrap();
        let mut draft = Draft::of(&Survey::of(folder.path()), Install::default());
        let said = |line: &str| Symptoms {
            lines: vec!["LOG_LEVEL is info".into(), line.into(), "\tat main.go:1".into()],
            hosts: ["db.example:5432".into()].into(),
            unknown_resources: ["routes.a.example".into()].into(),
        };
        let namespace = said("error: WATCH_NAMESPACE must be set");
        assert!(namespace.repair(&mut draft));
        assert_eq!(draft.variables["WATCH_NAMESPACE"], "default");
        assert!(!namespace.repair(&mut draft));
        let token = said("KeyError: 'API_TOKEN'");
        assert!(!token.repair(&mut draft));
        let need = |symptoms: Symptoms| symptoms.need(&draft, "it exited".into(), "luck");
        assert!(need(token).what.starts_with("a value for API_TOKEN"));
        let crd = said("").need(&draft, "no CRD for `routes.a.example`".into(), "luck");
        assert!(crd.what.starts_with("the CRD routes.a.example"));
        assert!(
            need(said(&gist(r#"{"msg": "no client", "error": "missing vault token"}"#)))
                .what
                .starts_with("its vault token")
        );
        let file = need(said("error: stat /manifests: no such file or directory"));
        assert!(file.what.starts_with("/manifests, which its image"));
        let server = need(said("dial failed"));
        assert!(server.what.starts_with("a server for db.example:5432"));
        assert_eq!(server.evidence, ["it exited", "| dial failed"]);
    }
}
