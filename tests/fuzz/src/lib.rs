//! One check for each parser. Its seeds, and every input that has ever broken it, are in `inputs/NAME`.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use brownout_inject::{InjectSpec, inject};
use brownout_profiles::document::{Document, Format};
use brownout_profiles::{Fault, LoadedProfile, Profile};
use brownout_server::{Kubeconfig, TargetSpec};
use brownout_spec::Setting;
use tempfile::NamedTempFile;

type Check = fn(&[u8]);

pub const CHECKS: [(&str, Check); 10] = [
    ("profile", profile),
    ("target", target),
    ("request", brownout_proxy::fuzzing::request),
    ("framing", brownout_proxy::fuzzing::framing),
    ("etcd", brownout_proxy::fuzzing::etcd_keys),
    ("dns", dns),
    ("journal", journal),
    ("output", output),
    ("project", project),
    ("manifests", manifests),
];

/// A profile that is accepted comes back from a journal as it was.
fn profile(input: &[u8]) {
    match LoadedProfile::read("fuzz", input, &BTreeMap::new()) {
        Ok(loaded) => {
            let stored = serde_json::to_value(loaded.profile()).unwrap();
            assert_eq!(
                serde_json::to_value(serde_json::from_value::<Profile>(stored.clone()).unwrap())
                    .unwrap(),
                stored
            );
        }
        Err(error) => assert!(error.to_string().contains("fuzz")),
    }
}

fn target(input: &[u8]) {
    let _ = Kubeconfig::from_bytes(input).map_err(|error| error.to_string());
    let text = String::from_utf8_lossy(input);
    // The fuzzer must not pick files to read, and the system's authorities are slow to load.
    let specs = text
        .lines()
        .filter(|line| !line.contains("upstream-"))
        .filter_map(|line| line.parse::<TargetSpec>().ok());
    let _ = TargetSpec::plan_all(&specs.filter(|spec| !spec.names_files()).collect::<Vec<_>>());
}

fn dns(input: &[u8]) {
    const FAULTS: &str = r#"["nxdomain", "nodata", "servfail", "dnsRefused", "truncate", {"answer": {"addresses": ["192.0.2.1", "::1"]}}]"#;
    static PARSED: LazyLock<Vec<Fault>> = LazyLock::new(|| {
        let rules: Vec<_> = serde_json::from_str::<Vec<serde_json::Value>>(FAULTS)
            .unwrap()
            .into_iter()
            .map(|fault| serde_json::json!({"target": "dns", "inject": fault}))
            .collect();
        let loaded = LoadedProfile::read(
            "dns",
            serde_json::json!({"faults": rules}).to_string().as_bytes(),
            &BTreeMap::new(),
        )
        .unwrap();
        loaded.profile().faults.iter().map(|rule| rule.inject.clone()).collect()
    });
    brownout_dns::fuzzing::query(input, &PARSED);
}

/// Records are numbered here, so that the fuzzer can drop and repeat them.
fn journal(input: &[u8]) {
    let numbered = String::from_utf8_lossy(input)
        .lines()
        .enumerate()
        .map(|(seq, line)| line.replacen("\"seq\":0", &format!("\"seq\":{seq}"), 1) + "\n")
        .collect::<String>();
    let file = file_with(numbered.as_bytes());
    for run in brownout_report::replay(file.path()).map(|report| report.runs).unwrap_or_default() {
        assert!(
            run.to_text(|_, word| word)
                .chars()
                .all(|c| !c.is_control() || matches!(c, '\n' | '\t'))
        );
    }
}

/// What a subject prints is searched for crashes and their sites. It joins the journal's seed.
fn output(input: &[u8]) {
    const SEED: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/inputs/journal/seed"));
    let (before, after) = SEED.split_at(SEED.find(r#"{"seq":0,"micros":8040377"#).unwrap());
    let printed: String = String::from_utf8_lossy(input)
        .lines()
        .map(|line| {
            let line = serde_json::json!(line);
            format!(r#"{{"seq":0,"micros":8040000,"event":"subjectOutput","run":1,"line":{line}}}"#)
                + "\n"
        })
        .collect();
    journal([before, &printed, after].concat().as_bytes());
}

fn project(input: &[u8]) {
    let _ = Setting::from_project(file_with(input).path());
}

/// What `inject` writes, it can read, and no document is lost.
fn manifests(input: &[u8]) {
    let spec = InjectSpec {
        profiles: Vec::new(),
        caller_runs_steps: false,
        seed: None,
        workloads: Vec::new(),
        container: None,
        image: "localhost/brownout:fuzz".into(),
        targets: Vec::new(),
        services: Vec::new(),
        count_dials: false,
        grant_logs: true,
    };
    if let Ok((wired, _)) = inject(file_with(input).path(), &spec) {
        let format = Format { max_bytes: 64 << 20, secret: false, strict: false };
        let count = |text: &[u8]| Document::read_all("fuzz", text, format).unwrap().len();
        assert!(count(wired.as_bytes()) >= count(input));
    }
}

fn file_with(content: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(file.path(), content).unwrap();
    file
}

#[test]
fn every_kept_input_passes_its_check() {
    for (name, check) in CHECKS {
        let inputs: Vec<_> =
            std::fs::read_dir(format!("{}/inputs/{name}", env!("CARGO_MANIFEST_DIR")))
                .unwrap()
                .collect();
        assert!(!inputs.is_empty(), "{name}");
        inputs.into_iter().for_each(|input| check(&std::fs::read(input.unwrap().path()).unwrap()));
    }
}
