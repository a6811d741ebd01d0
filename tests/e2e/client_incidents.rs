//! Public incidents of client libraries, by their built-ins: a client with that flaw fails, and its sound twin passes.

use crate::support::*;

/// A built-in that does not linger. Only a sound client is given time.
fn brisk(name: &str, flaw: &str, params: &[(&str, String)]) -> String {
    let within = if flaw.is_empty() { "100s" } else { "3s" };
    let timing = [("within", within), ("after", "300ms"), ("duration", "3s"), ("behind", "3s")];
    let settings: Vec<_> =
        timing.into_iter().chain(params.iter().map(|(name, value)| (*name, &**value))).collect();
    let profile = brownout(&format!("profiles show {name}")).run().ok();
    let set = |line: &str| {
        let is_default = |name| line.starts_with(&format!("  {name}: "));
        match settings.iter().find(|(name, _)| is_default(name)) {
            Some((name, value)) => format!("  {name}: {value:?}\n"),
            None => format!("{line}\n"),
        }
    };
    profile.lines().map(set).collect::<String>() + "settle: 1s"
}

fn informer(name: &str, flaw: &str) -> Verdict {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    cluster.put(&namespace, "volume");
    let member = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "member", "finalizers": ["a.test/hold"]}}"#;
    cluster.kubectl(&format!("-n {namespace} create -f -")).feed(member).ok();
    let kubectl = format!("kubectl -n {namespace}");
    let change = format!(
        r#"{kubectl} label cm volume a=b && {kubectl} delete cm member --wait=false && {kubectl} patch cm member --type merge -p '{{"metadata": {{"finalizers": null}}}}'"#
    );
    let params = [
        ("resource", "configmaps".into()),
        ("object", "member".into()),
        ("change", change),
        ("ready", format!("test -z \"$({kubectl} get cm -o name)\"")),
    ];
    let token = cluster.pki.0.write(&format!("{namespace}.token"), Cluster::ADMIN_TOKEN);
    let kubeconfig = cluster.write_kubeconfig("", &format!("tokenFile: {token}"));
    judge(
        &brisk(name, flaw, &params),
        &format!("--kubeconfig {kubeconfig} --no-control"),
        &["python3", &subject_file("plain_informer.py"), "--namespace", &namespace, "--flaw", flaw],
    )
}

macro_rules! twins {
    ($($test:ident: $profile:literal, $flaw:literal => $failed:literal;)*) => {$(
        #[test]
        fn $test() {
            let sound = informer($profile, "").is("pass", "");
            for fault in sound.report["runs"][0]["faults"].as_array().unwrap() {
                assert_ne!(fault["hits"], 0, "{fault}");
            }
            let flawed = informer($profile, $flaw).is("fail", "");
            assert!(flawed.failed().contains(&$failed), "{}", flawed.ran.text());
        }
    )*};
}

twins! {
    victoria_metrics_1322_an_error_that_is_no_410: "watch-error", "knows-only-410" => "recovers";
    kubernetes_91073_too_large_version: "resource-version-too-large", "keeps-version" => "recovers";
    cloudcoil_115_a_bookmark_has_no_name: "watch-bookmark", "names-bookmarks" => "survives";
    fluent_bit_11268_an_event_in_two_chunks: "watch-split", "parses-chunks" => "survives";
    kiali_5070_a_rotated_token: "token-expired", "reads-token-once" => "recovers";
    cassandra_398_a_missed_deletion_timestamp: "watch-event-missed", "needs-every-event" => "converges";
}

#[test]
fn apisix_2680_compaction_on_the_json_gateway() {
    let etcd = Etcd::start(None);
    let trial = |flaw: &str| {
        judge(
            &brisk("etcd-watch-compacted", flaw, &[]),
            &format!("--target name=etcd,protocol=etcd,upstream={} --no-control", etcd.address),
            &["python3", &subject_file("gateway_watcher.py"), "{target:etcd}", flaw],
        )
    };
    trial("").is("pass", "");
    trial("expects-events").is("fail", "KeyError");
    assert_eq!(trial("keeps-listening").is("fail", "").failed(), ["recovers", "readsAgain"]);
}
