//! `brownout.yaml`, and `brownout init` on each layout that it knows.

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

#[test]
fn init_knows_kopf_and_maven_and_writes_what_the_schema_takes() {
    let [crd, widget] = ["widgets.yaml", "widget.yaml"]
        .map(|name| std::fs::read_to_string(subject_file(name)).unwrap());
    let kopf = repository(&[
        ("src/a: b.py", "@kopf.on.create('widgets')"),
        ("deploy/crd.yml", &crd),
        ("examples/one.yaml", &widget),
    ]);
    let maven = repository(&[("pom.xml", "<groupId>io.quarkus</groupId>")]);
    let schema = kopf.write("schema.json", brownout("init --schema").run().ok());
    let read = "import json, sys, jsonschema, yaml; it = yaml.safe_load(sys.stdin); jsonschema.validate(it, json.load(open(sys.argv[1]))); print(it)";
    let validate = |text: &str| words("python3 -c").args([read, &schema]).feed(text);
    for (folder, doubt, wanted) in [
        (
            &kopf,
            "look at `work`: A guess",
            &["'src/a: b.py']", "'apply': ['deploy/crd.yml']", "'work': 'examples/one.yaml'"],
        ),
        (
            &maven,
            "No sample was found",
            &["'build': 'mvn ", "quarkus-run.jar", "'apply': ['target/kubernetes']"],
        ),
    ] {
        in_folder(folder, "init").exits(0, doubt);
        let written = folder.read("brownout.yaml");
        let seen = validate(&written).ok();
        wanted.iter().for_each(|wanted| assert_has(&seen, wanted));
        in_folder(folder, "init").exits(2, "there is a brownout.yaml already");
        assert_eq!(folder.read("brownout.yaml"), written);
    }
    validate("controlers: true").fails("controlers");
    in_folder(&Folder::new(), "init").exits(2, "no operator that `init` knows");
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
    in_folder(&folder, "init").ok();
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
