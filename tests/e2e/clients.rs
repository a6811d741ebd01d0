//! The Go, Python, Java and Rust clients. The first two are copied out of the checkout before their own tests run.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use brownout_proto::v1::Protocol;
use brownout_proto::{Brownout, ClusterOptions, Error, LocalCluster, Profile};
use k8s_openapi::api::core::v1::ConfigMap;
use rustix::process::Signal;

use crate::support::*;

/// Call it before connecting: it may block for so long that Brownout takes the test for frozen.
pub fn cluster_kubeconfig() -> String {
    Cluster::shared().kubectl("config view --minify --flatten").run().ok()
}

pub fn operator(mode: &str) -> tokio::process::Command {
    words(&format!("{} {mode}", example_operator())).into()
}

fn copy_out(client: &str) -> Folder {
    let folder = Folder::new();
    command("cp")
        .arg("-R")
        .arg(repository().join("clients").join(client).join("."))
        .arg(folder.path(""))
        .run()
        .ok();
    folder
}

#[test]
fn the_go_module_passes_its_tests_and_its_envtest_examples() {
    let module = copy_out("go");
    for folder in ["", "examples"] {
        words("go test -count=1 ./...")
            .current_dir(module.path(folder))
            .env("BROWNOUT_BIN", BROWNOUT)
            .run()
            .exits(0, "ok");
    }
}

#[test]
fn the_java_client_passes_its_tests_with_fabric8() {
    words("mvn --batch-mode test")
        .current_dir(repository().join("clients/java"))
        .env("BROWNOUT_BIN", BROWNOUT)
        .run()
        .exits(0, "Failures: 0, Errors: 0, Skipped: 0");
}

/// Builds and installs a wheel that carries the program. Returns Python, with neither on `PATH`.
fn python_with_wheel(package: &Folder) -> Command {
    words("python3 -m build --wheel --no-isolation")
        .current_dir(package.path(""))
        .env("BROWNOUT_WHEEL_PROGRAM", BROWNOUT)
        .env("BROWNOUT_WHEEL_PLATFORM", "any")
        .run()
        .ok();
    std::fs::remove_dir_all(package.path("src")).unwrap();
    words("pip install --no-index --no-deps --find-links dist --prefix prefix brownout")
        .current_dir(package.path(""))
        .run()
        .ok();
    let site = command("find").arg(package.path("prefix")).args(["-name", "site-packages"]).run();
    let mut python = command("python3");
    python.current_dir(package.path("")).env("PYTHONPATH", site.ok().trim());
    python
}

#[test]
fn the_python_wheel_passes_its_tests_with_kopf() {
    let package = copy_out("python");
    let mut pytest = python_with_wheel(&package);
    pytest
        .args(["-m", "pytest", "-W", "error", "tests"])
        .env("TEST_CRD", subject_file("widgets.yaml"));
    pytest.env("TEST_OPERATOR", subject_file("kopf/widgets.py")).run().exits(0, " passed");
}

#[test]
fn a_fault_ends_when_its_holder_is_killed_or_frozen() {
    let package = copy_out("python");
    let mut holder = python_with_wheel(&package);
    let serve = Serve::from(
        brownout("serve --control 127.0.0.1:0 --keepalive 4s").env("BROWNOUT_TOKEN", "sesame"),
    );
    let hold = "import brownout, sys; server = brownout.Brownout.start(); target = server.wrap(sys.argv[1]); \
                target.hold('etcd-refused', params={'outage': '1h'}); print(target.address, flush=True); input()";
    holder
        .args(["-c", hold, &echo_server("127.0.0.1:0").to_string()])
        .env("BROWNOUT_CONTROL", serve.control())
        .env("BROWNOUT_TOKEN", "sesame");
    for signal in [Signal::KILL, Signal::STOP] {
        let mut running = holder.start();
        let address = running.expect("127.0.0.1:");
        assert!(TcpStream::connect(&address).is_err());
        running.signal(signal);
        until("traffic is healthy", || {
            TcpStream::connect(&address).is_ok_and(|stream| roundtrip(&stream).is_ok())
        });
    }
}

#[tokio::test]
async fn rust_fails_a_fragile_operator_with_the_evidence() -> Result<(), Error> {
    let kubeconfig = cluster_kubeconfig();
    let api = Brownout::start_binary(BROWNOUT).await?.wrap_kubeconfig(kubeconfig).await?;
    let fault =
        api.hold(Profile::builtin("apiserver-refused-at-startup").set("outage", "1h")).await?;
    let _operator = api.run(operator("fragile")).await?;
    assert_has(
        format!("{:?}", fault.verify(Duration::ZERO).await.unwrap_err()),
        "fatal: cannot read the settings",
    );
    Ok(())
}

#[tokio::test]
async fn rust_judges_a_kube_rs_task_in_the_same_process() -> Result<(), Error> {
    let kubeconfig = cluster_kubeconfig();
    let api = Brownout::start_binary(BROWNOUT).await?.wrap_kubeconfig(kubeconfig).await?;
    let config = kube::Config::from_custom_kubeconfig(
        kube::config::Kubeconfig::from_yaml(api.kubeconfig()).unwrap(),
        &Default::default(),
    )
    .await
    .unwrap();
    let config_maps: kube::Api<ConfigMap> =
        kube::Api::default_namespaced(config.try_into().unwrap());
    // kube-rs retries a 503 by itself, but not a 500.
    for (code, passes) in [(503, true), (500, false)] {
        let fault = api
            .hold(
                Profile::text(rule(
                    "apiserver",
                    &format!("inject: {{status: {{code: {code}}}}}, times: 1"),
                ))
                .job(),
            )
            .await?;
        let config_maps = config_maps.clone();
        let _task =
            api.attach(async move { config_maps.list(&Default::default()).await.map(drop) }).await;
        let verdict = fault.verify(Duration::ZERO).await;
        assert_eq!(verdict.is_ok(), passes, "{verdict:?}");
    }
    Ok(())
}

#[tokio::test]
async fn rust_supplies_work_and_polls_commands_on_a_cluster_of_its_own() -> Result<(), Error> {
    let options = ClusterOptions::default().binary(BROWNOUT).apply(subject_file("widgets.yaml"));
    let cluster = LocalCluster::start(options).await?;
    let mut api =
        Brownout::start_binary(BROWNOUT).await?.wrap_kubeconfig(cluster.kubeconfig()).await?;
    let mut widgets =
        tokio::process::Command::new(Path::new(BROWNOUT).with_file_name("examples/widgets"));
    widgets.arg("default");
    let subject = api.run(widgets).await?;
    let kubeconfig = cluster.kubeconfig_path().to_owned();
    api.supply_work(move |name| {
        let widget = format!("{{apiVersion: brownout.example/v1, kind: Widget, metadata: {{name: {name}}}, spec: {{}}}}");
        let mut create = tokio::process::Command::new("sh");
        create.args(["-c", "echo \"---\n$0\" | kubectl create -f -", &widget]);
        create.env("KUBECONFIG", &kubeconfig).output()
    })
    .await?;

    let profile = "expect: [reconciles, converges: {command: kubectl get widgets}]";
    let report = api.hold(Profile::text(profile)).await?.verify(Duration::ZERO).await?;
    assert_has(&report.expectations[0].detail, "as with no faults");
    drop(subject);
    let _idle = api.run(words("sleep 600").into()).await?;
    let fault = api.hold(Profile::text("expect: [reconciles: {within: 1s}]")).await?;
    assert_has(fault.verify(Duration::ZERO).await.unwrap_err().to_string(), "unlike a clean run");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn rusts_guard_ends_the_fault_on_drop() -> Result<(), Error> {
    let target = Brownout::start_binary(BROWNOUT)
        .await?
        .wrap(Protocol::Tcp, echo_server("127.0.0.1:0"))
        .await?;
    let fault = target.hold(Profile::text(rule("any", "inject: refuse"))).await?;
    assert!(TcpStream::connect(target.address()).is_err());
    drop(fault);
    until("traffic is healthy", || TcpStream::connect(target.address()).is_ok());
    Ok(())
}

#[test]
fn the_manual_shows_each_languages_example_as_it_runs() {
    let read = |path: &str| std::fs::read_to_string(repository().join(path)).unwrap();
    for (example, start) in [
        ("clients/go/examples/outage_test.go", "func Test"),
        ("clients/python/tests/test_example.py", "def test"),
        ("clients/java/src/test/java/example/brownout/ExampleTest.java", "@ExtendWith"),
        ("tests/e2e/rust_example.rs", "#[tokio::test]"),
    ] {
        let example = read(example);
        assert_has(read("docs/test-suites.md"), &example[example.find(start).unwrap()..]);
    }
}
