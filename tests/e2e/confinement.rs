//! The subject of a local cluster reaches nothing beyond the machine, and gets no credentials where it could.

use crate::support::*;

const JOB: &str = "expect: [succeeds]\nsettle: 0s";

/// Prints how each dial went.
const DIAL: &str = r#"
import errno, socket, sys
for address in sys.argv[1:]:
    host, port = address.rsplit(":", 1)
    try:
        socket.create_connection((host, int(port)), 20).close()
        print(address, "connected")
    except OSError as error:
        print(address, errno.errorcode.get(error.errno, "unknown"))
"#;

#[test]
fn a_name_is_listed_on_a_machine_whose_nameserver_is_down() {
    in_host(|| {
        judge(JOB, "--job --local-cluster", &["/usr/bin/python3", "-c", DIAL, "db.test:5432"])
            .is("pass", "These names had no address: db.test.");
    });
}

#[test]
fn only_allowed_hosts_are_reached_and_the_others_are_listed() {
    in_host(|| {
        let _peer = Peer::new();
        sh("ip route add default via fd07::2");
        let _resolver = nameserver("", "10.7.0.2");
        let _server = nameserver("ip netns exec peer", "192.0.2.2");
        until("the peer answers", || words("dig +tcp @fd07::2 web.test").run().code == Some(0));
        let local = http_origin(|_| String::new()).to_string();
        let dials =
            ["web.test:53", "10.7.0.3:53", "fd07::3:53", "gone.test:53", &local, "127.0.0.1:9"];
        let subject = [&["/usr/bin/python3", "-c", DIAL][..], &dials].concat();
        let outcomes = |verdict: &Verdict| {
            dials.map(|dial| {
                verdict
                    .ran
                    .stderr
                    .split_once(&format!("| {dial} "))
                    .unwrap()
                    .1
                    .lines()
                    .next()
                    .unwrap()
                    .to_owned()
            })
        };

        let confined = judge(JOB, "--job --local-cluster", &subject);
        let barred = "EHOSTUNREACH";
        assert_eq!(
            outcomes(&confined),
            [barred, barred, barred, "unknown", "connected", "ECONNREFUSED"]
        );
        let line = r#"`allow: [10.7.0.3:53, "[fd07::3]:53", web.test:53]`"#;
        confined.is("pass", line).is("pass", "These names had no address: gone.test.");

        let folder = Folder::new();
        let project =
            folder.write("brownout.yaml", "allow: ['*.test:53', 10.7.0.3:54, \"[fd07::3]:53\"]");
        let allowed = judge(JOB, &format!("--job --local-cluster --config {project}"), &subject);
        assert_eq!(outcomes(&allowed)[..3], ["connected", barred, "connected"]);
        assert_eq!(allowed.report["runs"][0]["egress"][0]["host"], "10.7.0.3:53");

        let open = judge(JOB, "--job --local-cluster --allow *", &subject);
        assert_eq!(outcomes(&open)[..3], ["connected"; 3]);
    });
}

/// Runs a job in an environment full of credentials, and gives what it printed.
fn environment_of(flags: &str, script: &str) -> Ran {
    let home = Folder::new();
    home.write("credentials", "");
    home.write("profile.yaml", JOB);
    home.write(
        "pod.yaml",
        "{apiVersion: v1, kind: Pod, metadata: {name: it}, spec: {containers: [{name: it, image: it, env: [{name: OF_POD, value: given}]}]}}",
    );
    let mut run = brownout(&format!("run profile.yaml --job --local-cluster {flags} -- sh -ec"));
    run.arg(script)
        .current_dir(home.path(""))
        .env("HOME", home.path(""))
        .env("TMPDIR", std::env::temp_dir());
    run.envs([
        ("AWS_SECRET_ACCESS_KEY", "real"),
        ("AWS_REGION", "north"),
        ("PYTHONPATH", "lib"),
        ("OTHER", "kept"),
    ]);
    run.env("HTTPS_PROXY", "http://127.0.0.1:9").run()
}

const SHOW: &str = r#"echo "[$AWS_SECRET_ACCESS_KEY|$AWS_REGION|$OTHER|$PYTHONPATH|$OF_POD|${TMPDIR:+tmp}|${HTTPS_PROXY:+proxy}|$(ls ~ | grep credentials)]""#;

#[test]
fn without_a_private_network_the_subject_gets_no_credentials() {
    environment_of("--isolate never", SHOW)
        .exits(0, "[||kept|lib||tmp|proxy|]")
        .exits(0, "dials were not confined");
}

#[test]
fn a_stand_in_gets_its_pods_variables_and_its_interpreters() {
    in_host(|| {
        let script = format!(
            "{SHOW}; curl -s {}",
            http_origin(|_| "HTTP/1.0 200 OK\r\ncontent-length: 5\r\n\r\nhost\n".into())
        );
        environment_of("--apply pod.yaml --as pod/it", &script)
            .exits(0, "[|||lib|given|||]")
            .exits(0, "| host");
        environment_of("--apply pod.yaml --as pod/it --env AWS_REGION --env OF_POD=mine", SHOW)
            .exits(0, "[|north||lib|mine|||]");
        environment_of("--env UNSET", SHOW).exits(2, "the variable UNSET, which is not set");
    });
}

#[test]
fn a_confined_subject_has_no_web_proxy_and_its_ports_are_the_hosts() {
    in_host(|| {
        environment_of("", SHOW).exits(0, "[real|north|kept|lib||tmp||credentials]");
        let profile = "expect: [converges: {command: curl -sf 127.0.0.1:8080}]\nsettle: 0s";
        let server = ["/usr/bin/python3", "-m", "http.server", "--bind", "127.0.0.1", "8080"];
        judge(profile, "--local-cluster", &server).is("pass", "");
    });
}

#[test]
fn a_rewind_takes_nodes_back_too_and_controllers_do_not_undo_it() {
    let folder = Folder::new();
    folder.write("app.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, namespace: x}, spec: {selector: {matchLabels: {a: b}},
      template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: none}]}}}}");
    let script = r#"echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}' | kubectl create --validate=false -f -
        kubectl get namespace default -o 'jsonpath={.metadata.uid} ' >>clusters"#;
    let mut explore = brownout(
        "explore --job --local-cluster --controllers --apply app.yaml --jobs 1 --faults nxdomain --profile - -- sh -ec",
    );
    explore.arg(script).current_dir(folder.path("")).feed("settle: 0s").exits(3, "0 findings");
    let clusters = folder.read("clusters");
    let clusters = Vec::from_iter(clusters.split_whitespace());
    assert!(clusters.len() > 1 && clusters.iter().all(|it| *it == clusters[0]), "{clusters:?}");
}
