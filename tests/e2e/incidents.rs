//! Each public incident, by its built-in profile: a subject with that flaw fails, and its sound twin passes.
//!
//! Incident B needs a host of its own, and is among the capture tests.

use crate::expectations::WIDGET;
use crate::support::*;

/// A built-in that does not linger, though a fault at start-up must outlast a slow start on a busy machine.
/// `within` is generous where a pass is expected, and short where nothing will come.
fn trial(name: &str, params: &str, subject: &str, flaw: &str) -> Verdict {
    let cluster = Cluster::shared();
    let namespace = Cluster::shared().namespace();
    cluster.kubectl(&format!("-n {namespace} create -f -")).feed(WIDGET).ok();
    let profile = brownout(&format!("profiles show {name}")).run().ok() + "settle: 1s";
    let within = profile.contains("  within:").then_some(if flaw.is_empty() {
        "within=100s"
    } else {
        "within=4s"
    });
    let check = cluster.pki.0.write(&namespace, format!("kubectl -n {namespace} get widget a -o jsonpath={{.status.ready}} | grep true && test $(kubectl -n {namespace} get configmaps -o name | wc -l) = 1"));
    let params: String = params
        .split_whitespace()
        .chain(within)
        .map(|param| format!(" --set {}", param.replace("READY", &format!("sh<{check}"))))
        .collect();
    let subject = format!("{subject} --namespace={namespace} --flaw={flaw}");
    judge(
        &profile,
        &format!("--kubeconfig {} --no-control{params}", cluster.kubeconfig),
        &subject.split(' ').collect::<Vec<_>>(),
    )
}

macro_rules! twins {
    ($($test:ident: $profile:literal $params:literal, $subject:expr, $($flaw:literal => $said:literal),+;)*) => {$(
        #[test]
        fn $test() {
            trial($profile, $params, &$subject, "").is("pass", "");
            $(trial($profile, $params, &$subject, $flaw).is("fail", $said).is("fail", "The usual fix");)+
        }
    )*};
}

const OPERATOR: &str = "controller-runtime";
const DISCOVERING: &str = "controller-runtime --discover";

fn watcher() -> String {
    format!("python3 {}", subject_file("informer.py"))
}

twins! {
    a_exit_on_the_first_call: "apiserver-refused-at-startup" "outage=5s", OPERATOR, "exit-at-startup" => "exited with code 1";
    c_a_write_before_its_stage: "slow-prerequisite" "first=configmaps later=widgets delay=1s", OPERATOR, "ready-too-soon" => "before what it had to wait for";
    e_and_percona_699_an_optional_field: "optional-field-missing" "resource=widgets field=/spec/style ready=READY", OPERATOR,
        "nil-pointer" => "recovered Go panic", "endless-error" => "the command did not succeed";
    knative_125_first_discovery_call: "apiserver-refused-at-startup" "outage=5s", DISCOVERING, "strict-discovery" => "connection refused";
    controller_rs_143_connect_timeout: "apiserver-unreachable-at-startup" "outage=7s", OPERATOR, "exit-at-startup" => "deadline exceeded";
    kube_577_hammering: "apiserver-refused" "after=0s outage=5s", watcher(), "hot-loop" => "times a second";
    client_go_374_dead_connection: "dead-connection" "after=100ms", watcher(), "no-timeout" => "not open again";
    controller_runtime_3028_hung_renewal: "lease-renewal-hangs" "duration=12s", "controller-runtime --leader-elect=8s", "no-timeout" => "lost leadership";
    kopf_962_one_429: "watch-throttled" "", watcher(), "give-up" => "not open again";
    kopf_585_stalled_watch: "watch-stalled" "after=100ms", watcher(), "no-timeout" => "not open again";
    operator_sdk_183_no_crd_yet: "crd-missing-at-startup" "group=brownout.example outage=5s", OPERATOR, "needs-crd" => "Go panic";
    minio_1443_stale_group: "aggregated-api-stale" "duration=5s", DISCOVERING, "strict-discovery" => "metrics.k8s.io";
    kubernetes_108665_lost_response: "create-response-lost" "ready=READY", OPERATOR, "duplicate" => "the command did not succeed";
    fabric8_1961_expired_websocket_watch: "watch-expired" "after=100ms", watcher(), "no-relist" => "watch configmaps";
    cilium_42920_writes_without_a_lease: "lease-lost" "after=0s", "controller-runtime --leader-elect=2s", "outlives-lease" => "after its Lease ran out";
}

#[test]
fn kube_router_912_a_liveness_probe_that_fails_in_an_outage() {
    for (on_error, verdict, said) in
        [("true", "pass", "in a row"), ("rm -f $0", "fail", "staysLive")]
    {
        let folder = Folder::new();
        let alive = folder.write("alive", "");
        let probe = folder.write("probe", format!("test -e {alive}"));
        let profile = brownout("profiles show liveness-in-outage").run().ok() + "settle: 0s";
        let flags = format!(
            "--kubeconfig {} --set probe=sh<{probe} --set after=0s --set outage=5s",
            Cluster::shared().kubeconfig
        );
        let subject = format!(
            "while sleep 0.3; do kubectl get --raw /api/v1/namespaces/default || {on_error}; done"
        );
        judge(&profile, &flags, &["sh", "-c", &subject, &alive]).is(verdict, said);
    }
}

#[test]
fn d_a_dependency_that_never_comes_up() {
    let flags =
        format!("--target name=dependency,upstream={} --no-control", Etcd::start(None).address);
    let trial = |budget: &str, script: &str| {
        judge(
            "dependency-never-up",
            &format!("{flags} --set budget={budget}"),
            &["sh", "-c", script],
        )
    };
    trial("60s", "curl -sS --retry 1 --retry-connrefused {target:dependency}/health")
        .is("pass", "exited with code 7");
    trial("2s", "until curl -sS {target:dependency}/health; do sleep 1; done")
        .is("fail", "still running");
    trial("60s", "curl -s {target:dependency}/health || { echo installation failed; exit 1; }")
        .is("fail", "no line of its output matches");
}

/// Those that no incident above has run, each against the sound operator.
#[test]
fn the_other_built_ins_can_pass() {
    for (name, params) in [
        ("apiserver-errors-at-startup", "outage=5s"),
        ("apiserver-untrusted-at-startup", "outage=5s"),
        ("apiserver-throttling", "duration=5s"),
        ("apiserver-rollout", "after=0s refusedAt=500ms refused=500ms throttledAt=1s throttled=2s"),
        ("apiserver-flapping", "after=500ms down=200ms every=500ms repeat=2"),
        ("apiserver-outage-60s", "after=500ms outage=1s"),
        ("write-fails-once", ""),
    ] {
        trial(name, params, OPERATOR, "").is("pass", "");
    }
    trial("conflict-storm", "duration=7s", "controller-runtime --optimistic", "").is("pass", "");
}

#[test]
fn the_etcd_and_dns_suites_and_the_bootstrap_can_pass() {
    in_host(|| {
        let _nameserver = nameserver("", "127.0.0.1");
        let etcd = Etcd::start(None);
        let folder = Folder::new();
        for name in brownout("profiles show suite:etcd")
            .run()
            .ok()
            .lines()
            .chain(brownout("profiles show suite:dns").run().ok().lines())
        {
            folder.write(
                &format!("{name}.yaml"),
                brownout(&format!("profiles show {name}")).run().ok() + "settle: 0s",
            );
        }
        let flags = format!(
            "--target name=etcd,protocol=etcd,upstream={} --seed 1 --set outage=3s --set duration=4s --set election=3s",
            etcd.address
        );
        let client = "while sleep 0.1; do getent hosts web.test & getent hosts etcd-0.test & etcd-client {target:etcd} put k; done";
        assert_eq!(
            judge(&folder.path(""), &flags, &["sh", "-c", client]).is("pass", "").report["runs"]
                .as_array()
                .unwrap()
                .len(),
            6
        );
        judge(
            "bootstrap",
            "--local-cluster --set dns=1s --set etcd=2s --set apiserver=3s --set settle=0s",
            &[&example_operator(), "sound"],
        )
        .is("pass", "");
    });
}

#[test]
fn a_suite_ends_with_one_table() {
    let flags = format!("--kubeconfig {} --no-control", Cluster::shared().kubeconfig);
    let ran = brownout(&format!("run suite:smoke {flags} -- sh -c"))
        .arg("kubectl get namespaces --watch --request-timeout=4s; exit 3")
        .run()
        .exits(1, "FAIL overall");
    let table: Vec<_> =
        ran.stdout.lines().skip_while(|line| !line.starts_with("PROFILE ")).take(4).collect();
    assert_has(
        table[3],
        "watch-expired                 FAIL     survives: the subject exited with code 3",
    );
    brownout("run suite:smok -- true").run().exits(2, "did you mean `smoke`");
    brownout("serve --profile suite:smoke").run().exits(2, "each need a fresh subject");
}
