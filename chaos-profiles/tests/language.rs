//! Profiles as people write them, rightly and wrongly.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_profiles::{Certificates, LoadedProfile, Profile, Protocol, TargetShape, library};
use proptest::prelude::*;
use serde_json::{Value, json};

const CLEAN: &str = "version: 1\nname: café\nparams:\n  outage: 90s\nfaults:\n  - target: api\n    inject: refuse\n    for: $outage\n";

fn read(bytes: &[u8], params: &[(&str, &str)]) -> Result<LoadedProfile, String> {
    let params: BTreeMap<_, _> =
        params.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    LoadedProfile::read("p.yaml", bytes, &params).map_err(|error| error.to_string())
}

fn as_json(bytes: &[u8]) -> Value {
    serde_json::to_value(read(bytes, &[]).unwrap().profile()).unwrap()
}

fn rule(text: &str) -> String {
    format!("faults:\n  - {{target: api, {text}}}\n")
}

#[test]
fn a_profile_reads_the_same_however_it_was_saved() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(unit).collect::<Vec<_>>()
    };
    let with_bom = format!("\u{feff}{CLEAN}");
    let json = r#"{"name": "caf\u00e9", "params": {"outage": "90s"},
	"faults": [{"target": "api", "inject": {"refuse": {}}, "for": "${outage}"}]}"#;
    for saved in [
        CLEAN.replace('\n', "\r\n").into_bytes(),
        CLEAN.replace('\n', "\r").into_bytes(),
        with_bom.clone().into_bytes(),
        utf16(&with_bom, u16::to_le_bytes),
        utf16(&with_bom, u16::to_be_bytes),
        format!("# why\n---\n{}...\n", CLEAN.replace('\n', " # note\n")).into_bytes(),
        format!("{CLEAN}---\n").into_bytes(),
        CLEAN.replace("$outage", "1m30s").into_bytes(),
        CLEAN.replace("$outage", "1.5m").into_bytes(),
        CLEAN.replace("inject: refuse", "<<: {inject: refuse, for: 1s}").into_bytes(),
        json.into(),
    ] {
        assert_eq!(
            as_json(&saved),
            as_json(CLEAN.as_bytes()),
            "{}",
            String::from_utf8_lossy(&saved)
        );
    }
}

#[test]
fn an_error_gives_the_place_the_cause_and_the_fix() {
    let error = read(CLEAN.replace("refuse", "refuze").as_bytes(), &[]).unwrap_err();
    let expected = "p.yaml:7:13: unknown name `refuze`\n  7 |     inject: refuze\n    |             ^\n  help: did you mean `refuse`?";
    assert_eq!(error, expected);
}

#[test]
fn each_mistake_is_named() {
    for (text, line, said) in [
        (rule("inject: refuse, for: 15"), 2, "`15` has no unit"),
        (rule("inject: refuse, for: 1M"), 2, "longer than the limit"),
        (rule("inject: refuse, fro: 1s"), 2, "unknown key `fro`"),
        (rule("inject: refuse, for: 1s, for: 2s"), 2, "the key `for` is repeated"),
        (rule("inject: refuse, for: "), 2, "has no value"),
        (rule("inject: latency"), 2, "`delay` is missing"),
        (rule("inject: {latency: 1s}"), 2, "a map with keys such as delay"),
        (rule("inject: {latency: {delay: 1s, jitter: 2s}}"), 2, "larger than `delay`"),
        (rule("inject: {status: {code: 100}}"), 2, "400 to 599"),
        (rule("inject: {status: {code: 429, retryAfter: 1.5s}}"), 2, "whole seconds"),
        (rule("inject: {bandwidth: {rate: 1000}}"), 2, "with a unit"),
        (rule("inject: {loseResponse: {then: watchClose}}"), 2, "`then` must be"),
        (rule("inject: {patch: {remove: spec.x}}"), 2, "JSON Pointer"),
        (rule("inject: refuse, times: 1"), 2, "`inject: reset`"),
        (rule("inject: refuse, match: {verb: get}"), 2, "move the matcher to `trigger`"),
        (rule("inject: reset, match: {verb: lsit}"), 2, "did you mean `list`"),
        (rule("inject: reset, match: {resource: Pod}"), 2, "lower-case plural"),
        (rule("inject: reset, match: {code: 500}"), 2, "`code` cannot be used here"),
        (rule("inject: reset, match: {header: {Authorization: x}}"), 2, "carries credentials"),
        (rule("inject: reset, match: {client: 10.0.0.*}"), 2, "not an address or a range"),
        (rule("inject: nxdomain, match: {verb: get}"), 2, "target cannot"),
        (rule("inject: reset, probability: 25"), 2, "from 0 to 1"),
        (rule("inject: reset, every: 1s, for: 1s"), 2, "shorter"),
        (rule("inject: reset, repeat: 2"), 2, "needs a period"),
        (rule("inject: reset, release: never"), 2, "holds nothing"),
        (rule("name: a, inject: reset, trigger: {rule: a}"), 2, "its own first hit"),
        (rule("inject: reset, for: $outgae"), 2, "unknown param `$outgae`"),
        (rule("inject: reset") + "expect: [survives, fails]", 3, "cannot both hold"),
        (rule("inject: reset") + "expect: [sees]", 3, "needs `match`"),
        (
            rule("inject: reset") + "steps:\n  - {run: x, from: nope.end}",
            4,
            "no rule is named `nope`",
        ),
        (rule("inject: reset") + "---\nname: b", 4, "a second document"),
        ("version: 2\nnovelty: 1".into(), 1, "upgrade Brownout"),
        ("faults:\n\t- a".into(), 2, "not valid YAML"),
        (rule("inject:\u{a0}reset"), 2, "no-break space"),
        ("name: a".into(), 1, "no faults, steps or expectations"),
    ] {
        let error = read(text.as_bytes(), &[]).unwrap_err();
        assert!(
            error.starts_with(&format!("p.yaml:{line}:"))
                && error.contains(said)
                && error.contains("help: "),
            "{text}\n{error}"
        );
    }
}

#[test]
fn costly_files_are_refused() {
    let levels = (1..30)
        .map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    let bomb = format!("a0: &a0 [x]\n{}", levels.collect::<String>());
    let param_bomb =
        format!("params: {{a: {}}}\nname: \"{}\"", "x".repeat(100_000), "$a ".repeat(100));
    for (text, said) in [
        (bomb, "aliases expand past the size limit"),
        (param_bomb, "params expand past the size limit"),
        ("#".repeat((1 << 20) + 1), "larger than the limit of 1 MiB"),
        (format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "nested deeper than 64"),
        (
            format!("faults:\n{}", "  - {target: a, inject: reset}\n".repeat(257)),
            "the limit is 256",
        ),
        (format!("{CLEAN}\0expect: [fails]"), "NUL"),
    ] {
        let error = read(text.as_bytes(), &[]).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn params_fill_values_but_never_commands() {
    let text = "params: {n: 1, names: [a], file: x}\nsteps: [{run: cat $file $HOME}]\n\
                faults: [{target: dns, inject: nxdomain, times: $n, match: {name: $names}, except: {name: \"${file}.$$\"}}]";
    let loaded = read(text.as_bytes(), &[("n", "3"), ("names", "b, c"), ("file", "; rm")]).unwrap();
    let profile = serde_json::to_value(loaded.profile()).unwrap();
    assert_eq!(profile["steps"][0]["run"], "cat $file $HOME");
    let rule = &profile["faults"][0];
    assert_eq!(
        json!([rule["times"], rule["match"][0]["name"], rule["except"][0]["name"]]),
        json!([3, ["b", "c"], ["; rm.$"]])
    );
    assert!(
        read(text.as_bytes(), &[("n", "many")])
            .unwrap_err()
            .contains("the value comes from --set n=many")
    );
    assert!(read(text.as_bytes(), &[("name", "b")]).unwrap_err().contains("did you mean `names`?"));
}

#[test]
fn a_target_must_exist_and_carry_what_is_asked() {
    let check = |text: &str, protocol, certificates| {
        let shape = TargetShape {
            captured: false,
            name: "api".into(),
            protocol,
            certificates,
            upstreams: vec!["[fe80::1%eth0]:53".parse().unwrap()],
        };
        read(text.as_bytes(), &[])
            .unwrap()
            .check_targets(&[shape])
            .map_err(|error| error.to_string())
    };
    for (text, protocol, said) in [
        (rule("inject: reset").replace("api", "apl"), Protocol::Tcp, "no target named `apl`"),
        (rule("inject: nxdomain"), Protocol::Tcp, "a `tcp` target cannot carry `nxdomain`"),
        (rule("inject: reset, match: {path: /a}"), Protocol::Tcp, "cannot match on `path`"),
        (
            rule("inject: {loseResponse: {then: {etcdError: timeout}}}"),
            Protocol::Http,
            "cannot carry `etcdError`",
        ),
        (rule("inject: badCertificate"), Protocol::Http, "does not terminate TLS"),
        (rule("inject: reset"), Protocol::Dns, "transport: tcp"),
        (
            rule("inject: refuse, match: {upstream: \"fe80::1%eth1\"}"),
            Protocol::Dns,
            "has no upstream",
        ),
    ] {
        let error = check(&text, protocol, Certificates::None).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
    check(
        &rule("inject: refuse, match: {upstream: \"fe80::1\"}"),
        Protocol::Dns,
        Certificates::None,
    )
    .unwrap();
    let expired = rule("inject: {badCertificate: {kind: expired}}");
    assert!(check(&expired, Protocol::Http, Certificates::Given).is_err());
    check(&expired, Protocol::Kubernetes, Certificates::Issued).unwrap();
}

#[test]
fn defaults_depend_on_whether_the_rules_end() {
    let kinds = |text: &str, job| {
        let profile: Profile = read(rule(text).as_bytes(), &[]).unwrap().profile().clone();
        (
            profile.expectations(job).iter().map(|e| e.kind()).collect::<Vec<_>>().join(" "),
            profile.shortest_run(),
        )
    };
    assert_eq!(
        kinds("inject: reset, times: 1", false),
        ("survives noPanic recovers reconciles".into(), Duration::ZERO)
    );
    assert_eq!(
        kinds("inject: reset, for: 1s, every: 2s", true),
        ("succeeds noPanic".into(), Duration::from_secs(30))
    );
}

#[test]
fn built_ins_are_sound_and_survive_the_journal() {
    assert_eq!(
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/library")).unwrap().count(),
        library::ALL.len()
    );
    for (name, text) in library::ALL {
        // A param that has no fit default is an error until it is set.
        assert_eq!(
            read(text.as_bytes(), &[]).is_err_and(|said| said.contains("--set")),
            text.contains("YOUR-"),
            "{name}"
        );
        let stored =
            as_json(text.replace("YOUR-GROUP", "apps").replace("YOUR-RESOURCE", "pods").as_bytes());
        assert_eq!(stored["name"], *name);
        assert!(
            ["description", "source", "params"].iter().all(|key| !stored[key].is_null()),
            "{name}"
        );
        let restored: Profile = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(restored).unwrap(), stored);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_profile_is_read_or_refused_with_its_name(at in 0..CLEAN.len(), cut in 0..8usize, noise in r#"[\[\]{}&*!$:,"'#|>\n\t a1é-]{0,6}"#) {
        let mut bytes = CLEAN.as_bytes().to_vec();
        bytes.splice(at..(at + cut).min(CLEAN.len()), noise.bytes());
        prop_assert!(read(&bytes, &[]).err().is_none_or(|error| error.starts_with("p.yaml")));
    }
}
