//! `brownout.yaml`, and what `brownout init` needs other programs for.

use crate::support::*;

fn repository(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    for (name, text) in files {
        std::fs::create_dir_all(std::path::Path::new(&folder.path(name)).parent().unwrap())
            .unwrap();
        folder.write(name, text);
    }
    folder
}

fn in_folder(folder: &Folder, arguments: &str) -> Ran {
    brownout(arguments).current_dir(folder.path("")).run()
}

const OPERATOR: &str = r#"
import os, kopf
os.environ["WATCH_NAMESPACE"], os.environ["API_TOKEN"]

@kopf.on.login()
def login(**arguments):
    return kopf.login_with_kubeconfig(**arguments)

@kopf.on.event("widgets", field="spec.replicas", value=2)
def count(patch, **_):
    patch.status["counted"] = True
"#;

#[test]
fn init_repairs_what_it_can_and_names_what_it_cannot() {
    let crd = std::fs::read_to_string(subject_file("widgets.yaml")).unwrap();
    let widget = |replicas: u8| {
        format!(
            "{{apiVersion: brownout.example/v1, kind: Widget, metadata: {{name: w}}, spec: {{replicas: {replicas}}}}}"
        )
    };
    let folder = repository(&[
        ("main.py", OPERATOR),
        ("deploy/crd.yaml", &crd),
        ("config/samples/refused.yaml", &widget(99)),
        ("test/counted.yaml", &widget(2)),
    ]);
    in_folder(&folder, "init").exits(3, "Not ready. It needs a value for API_TOKEN");
    assert_has(folder.read("brownout.yaml"), "env:\n  WATCH_NAMESPACE: default\n");

    std::fs::remove_file(folder.path("brownout.yaml")).unwrap();
    folder.write("Dockerfile", "FROM python\nENV WATCH_NAMESPACE=default API_TOKEN=none");
    in_folder(&folder, "init").exits(0, "Ready. With no faults");
    let written = folder.read("brownout.yaml");
    assert_has(&written, "refuses the Widget w of config/samples/refused.yaml");
    assert_has(&written, "work:\n- test/counted.yaml\n");

    let schema = folder.write("schema.json", brownout("init --schema").run().ok());
    let read = "import json, sys, jsonschema, yaml; jsonschema.validate(yaml.safe_load(sys.stdin), json.load(open(sys.argv[1])))";
    let validate = |text: &str| words("python3 -c").args([read, &schema]).feed(text);
    validate(&written).ok();
    validate("controlers: true").fails("controlers");
}

#[test]
fn init_makes_a_chart_render_or_passes_it_over() {
    let manager = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: manager}, spec: {template: {spec: {containers: [{name: it}]}}}}";
    let needy = format!("# {{{{ required \"give a policy\" .Values.policy }}}}\n{manager}");
    let about = "{apiVersion: v2, name: c, version: 1.0.0}";
    let remote = about.replace(
        '}',
        ", dependencies: [{name: db, version: 1.0.0, repository: 'https://charts.invalid'}]}",
    );
    let crd = std::fs::read_to_string(subject_file("widgets.yaml")).unwrap();
    let optional = format!("{{{{ if .Values.crds.install }}}}\n{crd}{{{{ end }}}}");
    let switch =
        [("chart/templates/crd.yaml", &*optional), ("chart/values.yaml", "crds: {install: false}")];
    for (more, flags, wanted) in [
        (&[("deploy/it.yaml", manager)][..], "", "give a policy"),
        (&[("deploy/it.yaml", manager)], "", "apply:\n- deploy/it.yaml\n"),
        (&[("chart/ci/a.yaml", "policy: a")], "", "values:\n- chart/ci/a.yaml\n"),
        (&[("mine.yaml", "policy: a")], "--values mine.yaml", "- chart\nvalues:\n- mine.yaml\n"),
        (&[("chart/Chart.yaml", &remote), ("chart/values.yaml", "policy: a")], "", "without db"),
        (
            &[switch[0], switch[1], ("chart/ci/a.yaml", "policy: a")],
            "",
            "- brownout.d/values.yaml\n",
        ),
    ] {
        let chart = [("chart/Chart.yaml", about), ("chart/templates/it.yaml", &needy)];
        let folder = repository(&[&chart[..], more].concat());
        in_folder(&folder, &format!("init --no-check {flags}")).ok();
        assert_has(folder.read("brownout.yaml"), wanted);
    }
}

#[test]
fn init_takes_the_kustomization_that_installs_the_most() {
    let [crd, widget] = ["widgets.yaml", "widget.yaml"]
        .map(|name| std::fs::read_to_string(subject_file(name)).unwrap());
    let manager = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: manager}, spec: {template: {spec: {containers: [{name: it}]}}}}";
    let folder = repository(&[
        ("operator.py", "@kopf.on.create('widgets')"),
        ("config/manager/kustomization.yaml", "resources: [manager.yaml]"),
        ("config/manager/manager.yaml", manager),
        ("config/whole/kustomization.yaml", "resources: [../manager, crd.yaml]"),
        ("config/whole/crd.yaml", &crd),
        ("example.yaml", &widget),
    ]);
    in_folder(&folder, "init --no-check").ok();
    assert_has(folder.read("brownout.yaml"), "apply:\n- config/whole\nas: deployment/manager\n");
}

#[test]
fn the_project_file_gives_the_subject_and_flags_override_it() {
    let project =
        "# mine\r\nbuild: echo built >>log\r\ncommand: sh -c 'cat log; exit 3'\r\njob: true\r\n";
    let folder =
        repository(&[("app/brownout.yaml", project), ("app/job.yaml", "expect: [succeeds]")]);
    let inside = |arguments: &str| brownout(arguments).current_dir(folder.path("app")).run();
    inside("run job.yaml job.yaml --no-control").exits(1, "| built");
    assert_eq!(folder.read("app/log"), "built\n");
    in_folder(&folder, "run app/job.yaml --no-control --config app/brownout.yaml")
        .exits(1, "exited with code 3");
    inside("run job.yaml --config brownout.yaml -- true").exits(0, "PASS");
    assert_eq!(folder.read("app/log"), "built\nbuilt\n");
    in_folder(&folder, "run app/job.yaml").exits(2, "`brownout init` writes");
    for (text, code, said) in [
        ("command: x\ncontrolers: true", 2, "brownout.yaml:2"),
        ("command: x\ncontrolers: true", 2, "did you mean `controllers`"),
        ("command: x\nas: manager", 2, "is not KIND/NAME"),
        ("command: x 'y", 2, "a quote is not closed"),
        ("command: x\ncontrollers: true", 2, "--controllers needs --local-cluster"),
        ("command: x\nbuild: exit 7", 4, "`build` failed"),
    ] {
        folder.write("app/brownout.yaml", text);
        inside("run job.yaml").exits(code, said);
    }
}

#[test]
fn what_does_not_render_is_refused_before_anything_starts() {
    let folder = repository(&[
        ("job.yaml", "expect: [succeeds]"),
        ("empty.yaml", "# nothing\n---\n"),
        ("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"),
        ("broken/kustomization.yaml", "resources: [missing.yaml]"),
    ]);
    let run = |flags: &str| {
        let mut command =
            brownout(&format!("run job.yaml --job --local-cluster {flags} -- /bin/true"));
        command.current_dir(folder.path(""));
        command
    };
    run("--apply empty.yaml").run().exits(2, "empty.yaml holds no Kubernetes object");
    run("--apply -").run().exits(2, "stdin holds no Kubernetes object");
    run("--apply - --work -").run().exits(2, "standard input is named twice");
    run("--apply broken").run().exits(2, "broken does not render").exits(2, "missing.yaml");
    run("--apply chart").env("PATH", "").run().exits(2, "there is no `helm` on PATH");
    run("--apply job.yaml --values empty.yaml").run().exits(2, "no Helm chart");
}
