//! The real image, on a real kubelet. The parts share one node, since it is slow to start.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;
use crate::workload;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[test]
fn on_a_real_kubelet() {
    in_host(|| {
        let node = Node::start();
        node.import("localhost/operator:test", sh("command -v controller-runtime").trim());
        node.kubectl("apply -f").arg(subject_file("widgets.yaml")).run().ok();
        let parts: [fn(&Node); 13] = [
            operators_and_then_replicas,
            a_pod_from_inside,
            time_zero_waits_for_the_subject,
            a_sidecar_that_is_held_up_still_sees_the_first_life,
            workload::a_sound_operator_passes_on_work,
            workload::a_services_name_leads_through_the_sidecar,
            workload::a_fragile_operator_fails,
            workload::a_deployment_keeps_its_history_its_owners_and_what_others_change,
            workload::a_daemonset_keeps_its_history,
            workload::a_pod_that_cannot_start_is_explained,
            crate::bystanders::no_ending_harms_a_bystander,
            workload::a_finished_job_is_verified,
            workload::every_life_is_kept,
        ];
        std::thread::scope(|scope| {
            parts
                .map(|part| {
                    scope.spawn({
                        let node = &node;
                        move || part(node)
                    })
                })
                .into_iter()
                .for_each(|part| part.join().unwrap())
        });
        kubectl_streams_pass_through(&node);
        the_daemonset_captures(&node);
    });
}

/// Replicas start many pods, and the walk-through must read a log before the kubelet drops it.
fn operators_and_then_replicas(node: &Node) {
    operators(node);
    std::thread::scope(|scope| {
        scope.spawn(|| workload::a_replica_that_leads_without_the_lease_fails(node));
        workload::sound_replicas_take_over_from_each_other(node);
    });
}

/// The walk-through, with a stand-in for the `kind` command that points at this node.
fn operators(node: &Node) {
    let flat = node.folder.write("flat", node.kubectl("config view --flatten").run().ok());
    let kind = format!(
        "#!/bin/sh\ncase \"$1 $2\" in 'get kubeconfig') cat {flat};; 'load image-archive') ctr -n k8s.io images import \"$5\";; esac"
    );
    sh(&format!("chmod +x {}", node.folder.write("kind", kind)));
    let mut walkthrough = node.script("deploy/kind/walkthrough");
    walkthrough
        .env("PATH", format!("{}:{}", node.folder.path(""), sh("echo $PATH").trim()))
        .args(["--set", "outage=4s"]);
    let said = walkthrough.run().ok();
    for wanted in [
        "survives  the subject exited with code 1",
        "`outage` was active",
        "127.0.0.1:17443: connect: connection refused",
        "PASS  apiserver-refused-at-startup",
    ] {
        assert_has(&said, wanted);
    }
    until("the fragile one has restarted", || {
        node.kubectl("-n demo get pods -l app=fragile -o jsonpath={.items[0].status.containerStatuses[0].restartCount}").run().ok() != "0"
    });

    let sound = |arguments: &str| node.ctl("demo/app=sound", arguments);
    let throttled = rule(
        "apiserver",
        "inject: {status: {code: 429, retryAfter: 1s}}, match: {verb: create}, times: 2",
    );
    sound("apply -")
        .feed(throttled + "\nexpect: [survives, noPanic, retries, honorsRetryAfter]\nsettle: 0s")
        .ok();
    words("go test -count=1 -tags pod -run TestPods .")
        .current_dir(repository().join("clients/go"))
        .env("BROWNOUT_BIN", BROWNOUT)
        .env("NODE_KUBECONFIG", &flat)
        .run()
        .exits(0, "ok");
    node.kubectl("-n demo delete deployment fragile --cascade=foreground").run().ok();
    node.kubectl("-n demo create -f -").feed(crate::expectations::WIDGET).ok();
    sound("verify --id 2").run().exits(0, "status on apiserver, 2 hits");

    node.kubectl("-n demo scale deployment sound --replicas 2").run().ok();
    node.kubectl("-n demo rollout status deployment sound").run().ok();
    assert_eq!(sound("status").run().ok().matches("TARGET     PROTOCOL").count(), 2);
}

/// Starts a pod whose container is a shell, and gives a way to run commands in it.
fn start_pod<'a>(
    node: &'a Node,
    name: &'a str,
    flags: &str,
    change: fn(&mut Value),
) -> impl Fn(&str) -> Ran + use<'a> {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"terminationGracePeriodSeconds": 1,
        "containers": [{"name": "app", "image": "localhost/sh:test", "imagePullPolicy": "Never", "args": ["-c", "echo started; exec sleep 1000"]}]}});
    change(&mut pod["spec"]);
    let wired = brownout(&format!("inject {flags}")).feed(pod.to_string()).ok();
    until("the pod is taken", || node.kubectl("create -f -").feed(&wired).code == Some(0));
    move |script| {
        node.kubectl(&format!("wait --for=condition=Ready pod/{name} --timeout 2m")).run().ok();
        node.kubectl(&format!("exec {name} -c app -- /sh -c")).arg(script).run()
    }
}

fn a_pod_from_inside(node: &Node) {
    let web = echo_server("10.0.0.1:0");
    node.kubectl("create secret generic rotating --from-literal token=first --from-file")
        .arg(format!("ca.crt={}", node.cluster.pki.0.path("ca.crt")))
        .run()
        .ok();
    let own_account = start_pod(node, "rotating", "", |spec| {
        spec["volumes"] = json!([{"name": "own", "secret": {"secretName": "rotating"}}]);
        spec["containers"][0]["volumeMounts"] = json!([{"name": "own", "mountPath": ACCOUNT}]);
    });
    let flags = format!(
        "--count-dials --target name=echo,upstream={web} --profile etcd-names-nxdomain --set outage=10m"
    );
    let inside = start_pod(node, "shell", &flags, |_| {});
    let ctl = |arguments: &str| node.ctl("default/shell", arguments);

    inside("cat /etc/resolv.conf")
        .exits(0, "search default.svc.test svc.test test")
        .exits(0, "ndots:5");
    inside("nslookup -type=a etcd-0.test").fails("NXDOMAIN");
    ctl("clear").run().ok();
    inside("nslookup -type=a etcd-0.test").exits(0, "10.0.0.1");
    ctl("apply -").feed(rule("dns", "inject: nxdomain, match: {name: web.test}")).ok();
    inside("nslookup -type=a web.test").fails("NXDOMAIN");

    // Nothing but the sidecar listens at that address.
    inside("grep kubernetes.default.svc.test /etc/hosts && nc -w 1 kubernetes.default.svc 443 </dev/null").exits(0, "127.0.44.3");

    let dial = "echo ping | nc ${BROWNOUT_TARGET_ECHO%:*} ${BROWNOUT_TARGET_ECHO#*:}";
    inside(dial).exits(0, "ping");
    ctl("apply -").feed(rule("echo", "inject: refuse")).ok();
    inside(dial).fails("refused");
    assert_has(
        ctl("status --json").run().ok(),
        r#""target":"echo","inject":"refuse","active":true,"hits":1"#,
    );

    // What the subject can read gives it its own rights, no key, and no open control port.
    assert_eq!(inside("find /var /etc -type f -exec grep -l 'PRIVATE KEY' {} +").stdout, "");
    let token = inside(&format!("cat {ACCOUNT}/token")).ok();
    let authority = node.folder.write("pod-ca.crt", inside(&format!("cat {ACCOUNT}/ca.crt")).ok());
    let address = node.kubectl("get pod shell -o jsonpath={.status.podIP}").run().ok();
    assert!(std::net::TcpStream::connect((address.as_str(), 17474)).is_err());
    let as_subject = |arguments: &str, credentials: &[&str]| {
        let mut forward = node.kubectl("port-forward --address 127.0.0.1 pod/shell :17443").start();
        let server =
            format!("https://{}", forward.expect("Forwarding from").split(' ').nth(2).unwrap());
        kubectl("/dev/null", arguments)
            .args(["--server", &server, "--certificate-authority", &authority])
            .args(credentials)
            .run()
    };
    let rights = "auth can-i --list";
    let direct = kubectl("/dev/null", rights)
        .args([
            "--server",
            "https://127.0.0.1",
            "--certificate-authority",
            &authority,
            "--token",
            &token,
        ])
        .run()
        .ok();
    assert_eq!(as_subject(rights, &["--token", &token]).ok(), direct);
    as_subject("get secrets", &["--token", &token])
        .fails("\"system:serviceaccount:default:default\" cannot list");

    ctl("apply -").feed(rule("apiserver", "inject: expireToken, times: 1")).ok();
    as_subject("auth whoami", &["--token", &token]).fails("Unauthorized");
    let renewed = inside(&format!("cat {ACCOUNT}/token")).ok();
    as_subject("auth whoami", &["--token", &renewed])
        .exits(0, "system:serviceaccount:default:default");

    // After a restart of the sidecar, the subject's old `ca.crt` still holds, and the profile stays off.
    node.kubectl(
        "debug shell --image localhost/sh:test --target brownout --profile sysadmin --custom",
    )
    .arg(node.folder.write("root.json", r#"{"securityContext": {"runAsUser": 0}}"#))
    .args(["--", "/sh", "-c", "kill 1"])
    .run()
    .ok();
    until("the sidecar is back", || {
        node.kubectl("logs shell -c brownout")
            .run()
            .stdout
            .contains("does not arm its profile again")
    });
    ctl("verify").run().exits(4, "has restarted, and its evidence is lost");
    inside("nslookup -type=a etcd-0.test").exits(0, "10.0.0.1");
    as_subject("auth whoami", &["--token", &token])
        .exits(0, "system:serviceaccount:default:default");

    assert_eq!(own_account(&format!("cat {ACCOUNT}/token")).ok(), "first");
    node.kubectl("patch secret rotating -p")
        .arg(r#"{"stringData": {"token": "second"}}"#)
        .run()
        .ok();
    until("the new token arrives", || {
        own_account(&format!("cat {ACCOUNT}/token")).ok() == "second"
    });
}

fn time_zero_waits_for_the_subject(node: &Node) {
    let inside =
        start_pod(node, "late", "--profile apiserver-refused-at-startup --set outage=1s", |spec| {
            spec["containers"][0]["image"] = "localhost/late:test".into()
        });
    let seconds = || {
        serde_json::from_str::<Value>(&node.kubectl("exec late -c brownout -- /brownout ctl --control 127.0.0.1:17474 status --json").run().ok())
            .unwrap()["runs"][0]["seconds"]
            .as_f64()
            .unwrap()
    };
    until("the image is missed", || {
        node.kubectl("get pod late").run().ok().contains("ErrImageNeverPull")
    });
    assert_eq!(seconds(), 0.0);
    sh("ctr -n k8s.io images tag localhost/sh:test localhost/late:test");
    inside("nc 127.0.0.1 17443").fails("refused");
    assert_eq!(seconds(), 0.0);
    inside(&format!("cat {ACCOUNT}/token; until nc 127.0.0.1 17443 </dev/null; do sleep 1; done"))
        .ok();
    assert!(seconds() >= 1.0);
}

fn a_sidecar_that_is_held_up_still_sees_the_first_life(node: &Node) {
    let flags = "--profile apiserver-refused-at-startup --set outage=1s --set within=1s";
    let _inside = start_pod(node, "held", flags, |spec| {
        spec["containers"][0]["args"][1] = format!(
            "trap 'cat {ACCOUNT}/token >/dev/null; nc 127.0.0.1 17443; exit 1' USR1; echo started; sleep 1000 & wait"
        )
        .into()
    });
    until("the subject has started", || {
        node.kubectl("logs held -c app").run().stdout.contains("started")
    });
    node.kubectl("wait --for=condition=Ready pod/held --timeout 2m").run().ok();
    node.signal("held", "brownout", "SIGSTOP");
    node.signal("held", "app", "SIGUSR1");
    // The kubelet times an exit to the second, so a shorter hold-up would not show.
    until("the second of its exit is over", || {
        let exit = "get pod held -o jsonpath={.status.containerStatuses[0].lastState.terminated.finishedAt}";
        let exit = node.kubectl(exit).run().ok().parse::<Timestamp>();
        exit.is_ok_and(|at| Timestamp::now().as_second() > at.as_second())
    });
    node.signal("held", "brownout", "SIGCONT");
    node.ctl("default/held", "verify")
        .run()
        .exits(1, "`outage` was active")
        .exits(1, "refuse on apiserver, 1 hit\n");
}

fn kubectl_streams_pass_through(node: &Node) {
    let proxied = node.cluster.proxied();
    for websockets in ["true", "false"] {
        let kubectl = |arguments: &str| {
            let mut kubectl = proxied.kubectl(arguments);
            kubectl
                .env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets)
                .env("KUBECTL_PORT_FORWARD_WEBSOCKETS", websockets);
            kubectl
        };
        kubectl("exec -i shell -c app -- /sh -c")
            .arg("cat; exit 7")
            .feed("typed")
            .exits(7, "typed");
        let mut logs = kubectl("logs -f shell -c app").start();
        logs.expect("started");
        kubectl("exec shell -c app -- /sh -c")
            .arg(format!("echo later-{websockets} >/proc/1/fd/1"))
            .run()
            .ok();
        logs.expect(&format!("later-{websockets}"));
        let mut forward = kubectl("port-forward --address 127.0.0.1 pod/shell :17500").start();
        roundtrip(&dial(
            forward.expect("Forwarding from").split(' ').nth(2).unwrap().parse().unwrap(),
        ))
        .unwrap();
    }
}

fn the_daemonset_captures(node: &Node) {
    let before = ruleset();
    let dig = || words("dig @127.0.0.1 etcd-0.test").run().ok();
    node.kubectl("apply -f").arg(repository().join("deploy/daemonset.yaml")).run().ok();
    node.kubectl("label node node brownout.example/capture=true").run().ok();
    until("it captures", || {
        node.kubectl("-n brownout exec daemonset/capture -- /brownout ctl apply etcd-names-nxdomain --set outage=5m").run().code == Some(0)
    });
    assert_has(dig(), "NXDOMAIN");
    node.kubectl("-n brownout delete daemonset capture --cascade=foreground").run().ok();
    assert_eq!(ruleset(), before);
    assert_has(dig(), "10.0.0.1");
}
