//! On a cluster that is not its own, Brownout changes only what it has created, and leaves none of that.

use std::process::Command;

use rustix::process::Signal;

use crate::support::*;

const BRIEF: &str = "expect: [survives, reconciles: {within: 9s, optional: true}]\nsettle: 0s";
const ENDLESS: &str = "expect: [survives]\nduration: 1h";
const PASSWORD: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: PASSWORD}}";

/// A namespace of the shared cluster, and a folder that stands for a cloud.
struct Ground {
    namespace: String,
    folder: Folder,
}

fn widget(metadata: &str) -> String {
    format!(
        "{{apiVersion: brownout.example/v1, kind: Widget, metadata: {{{metadata}}}, spec: {{}}}}\n---\n"
    )
}

impl Ground {
    fn new() -> Self {
        let folder = Folder::new();
        std::fs::create_dir(folder.path("cloud")).unwrap();
        folder.write("work.yaml", widget("name: a"));
        Self { namespace: Cluster::shared().namespace(), folder }
    }

    fn kubectl(&self, arguments: &str) -> Command {
        Cluster::shared().kubectl(&format!("-n {} {arguments}", self.namespace))
    }

    /// `arguments` name no cluster.
    fn unnamed(&self, arguments: &str, traits: &str) -> Command {
        let Self { namespace, folder } = self;
        let subject = format!("python3 {} {namespace} cloud {traits}", subject_file("keeper.py"));
        let mut command =
            brownout(&format!("{arguments} -n {namespace} --work work.yaml -- {subject}"));
        command.current_dir(folder.path(""));
        command
    }

    fn brownout(&self, arguments: &str, traits: &str) -> Command {
        self.unnamed(&format!("{arguments} --kubeconfig {}", Cluster::shared().kubeconfig), traits)
    }

    fn run(&self, profile: &str, flags: &str, traits: &str) -> Command {
        self.folder.write("profile.yaml", profile);
        self.brownout(&format!("run profile.yaml {flags}"), traits)
    }

    fn cleanup(&self, flags: &str) -> Ran {
        let kubeconfig = &Cluster::shared().kubeconfig;
        brownout(&format!("cleanup --kubeconfig {kubeconfig} -n {} {flags}", self.namespace)).run()
    }

    fn names(&self, resources: &str) -> String {
        self.kubectl(&format!("get {resources} -o name")).run().ok()
    }

    fn cloud(&self) -> Vec<String> {
        let files = std::fs::read_dir(self.folder.path("cloud")).unwrap();
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
    }
}

fn stages(later: &str) -> String {
    format!(
        "stages: [{{name: start}}, {later}]\nsettle: 1s\nexpect: [endState: {{file: states.json, record: true}}]"
    )
}

#[test]
fn a_stage_on_an_object_that_was_there_before_is_refused_before_anything_starts() {
    let ground = Ground::new();
    ground.kubectl("create -f -").feed(PASSWORD.replace("PASSWORD", "real")).ok();
    let stored = || ground.kubectl("get secret db -o json").run().ok();
    let before = stored();
    ground.folder.write("work.yaml", widget("name: a") + PASSWORD);
    ground.folder.write("secret.yaml", PASSWORD);
    let named = format!("Secret {}/db, which Brownout did not create", ground.namespace);
    for later in [
        "{name: gone, do: delete}, {name: again, do: create}",
        "{name: set, do: {set: {object: Secret/db, field: /data/password, to: 1}}}",
        "{name: applied, do: {apply: {path: secret.yaml}}}",
    ] {
        let ran = ground.run(&stages(later), "", "").run().exits(2, &named);
        assert!(!ran.text().contains("subject started"), "{}", ran.text());
    }
    ground.brownout("explore --reset=>was-reset", "").run().exits(2, &named);
    assert!(!std::path::Path::new(&ground.folder.path("was-reset")).exists());
    assert_eq!((stored(), ground.names("widgets")), (before, String::new()));
}

#[test]
fn what_a_stage_makes_is_removed() {
    let ground = Ground::new();
    ground.folder.write("more.yaml", widget("name: a, labels: {changed: 'yes'}") + PASSWORD);
    let later = "{name: more, do: {apply: {path: more.yaml}}}, {name: gone, do: delete}, {name: again, do: create}";
    ground.run(&stages(later), "", "").run().ok();
    assert_eq!(ground.names("widgets,secrets"), "");
    let states = ground.folder.read("states.json");
    assert!(states.contains("changed") && !states.contains("brownout.example/run"), "{states}");
}

#[test]
fn commands_get_the_named_context_and_no_other() {
    let ground = Ground::new();
    let cluster = Cluster::shared();
    let both = std::fs::read_to_string(&cluster.kubeconfig).unwrap();
    let both =
        both.replace("contexts: [", "contexts: [{name: other, context: {cluster: c, user: u}}, ");
    let both = cluster.pki.0.write(&format!("{}-contexts", ground.namespace), both);
    ground.folder.write(
        "contexts",
        "kubectl config get-contexts -o name >>seen; kubectl get namespace default",
    );
    ground
        .folder
        .write("profile.yaml", "steps: [run: sh contexts]\nexpect: [survives]\nsettle: 1s");
    for command in [
        "run profile.yaml --no-control",
        "explore --reset=sh<contexts --profile profile.yaml --budget 1ms",
    ] {
        ground.folder.write("seen", "");
        ground.unnamed(&format!("{command} --context other"), "").env("KUBECONFIG", &both).run();
        let seen = ground.folder.read("seen");
        assert!(
            !seen.is_empty() && seen.lines().all(|context| context == "other"),
            "{command}: {seen}"
        );
    }
}

#[test]
fn an_object_that_was_there_before_is_never_copied() {
    let ground = Ground::new();
    let theirs = widget("name: a, annotations: {file: database}");
    ground.kubectl("create -f -").feed(&theirs).ok();
    ground.folder.write("work.yaml", theirs);
    let said = format!("Widget {}/a is there already", ground.namespace);
    let ran = ground.run(BRIEF, "", "").run();
    assert_eq!(ground.cloud(), ["database"]);
    ran.exits(0, &said).exits(0, "on traffic only");
}

#[test]
fn a_slow_finalizer_is_awaited() {
    let ground = Ground::new();
    ground.run(BRIEF, "--no-control", "slow").run().exits(0, "acted on it");
    assert_eq!((ground.cloud(), ground.names("widgets")), (Vec::new(), String::new()));
}

#[test]
fn a_subject_that_has_died_is_started_again_for_its_finalizers() {
    let ground = Ground::new();
    let profile = rule("apiserver", "inject: {status: {code: 500}}, skip: 4, times: 1")
        + "\nexpect: [survives]";
    ground.run(&profile, "", "fragile").run().exits(1, "keeping a");
    assert_eq!((ground.cloud(), ground.names("widgets")), (Vec::new(), String::new()));
}

#[test]
fn a_finalizer_that_never_ends_stays_and_is_named() {
    let ground = Ground::new();
    ground.folder.write("work.yaml", widget("name: a") + PASSWORD);
    let held =
        format!("Widget {}/a, held by the finalizer brownout.example/file", ground.namespace);
    let mut run = ground.run(ENDLESS, "", "stuck").start();
    run.expect("keeping a");
    run.signal(Signal::INT);
    run.expect(&format!("waiting for the removal of {held}"));
    run.signal(Signal::INT);
    run.finish().exits(4, "brownout cleanup --kubeconfig").exits(4, "/db, kept in case");
    ground.cleanup("--cleanup-timeout 1s").exits(4, &held);
    assert_eq!(ground.names("widgets,secrets"), "widget.brownout.example/a\nsecret/db\n");

    ground.kubectl(r#"patch widget a --type merge -p {"metadata":{"finalizers":null}}"#).run().ok();
    ground.cleanup("").exits(0, &format!("removed Secret {}/db", ground.namespace));
}

#[test]
fn a_cluster_that_nobody_named_is_not_written_to() {
    let ground = Ground::new();
    let mut run = ground.unnamed("run watch-expired --timeout 3s", "");
    let mut workload = brownout("run watch-expired --workload default/deployment/it");
    let mut cleanup = brownout("cleanup -n default");
    for command in [&mut run, &mut workload, &mut cleanup] {
        command.env("KUBECONFIG", &Cluster::shared().kubeconfig).run().exits(2, "add --context x");
    }
    assert_eq!(ground.cloud(), [""; 0]);
}

#[test]
fn cleanup_finds_the_work_of_a_killed_run_and_nothing_else() {
    let ground = Ground::new();
    Cluster::shared().put(&ground.namespace, "shared");
    ground.folder.write("work.yaml", widget("name: a") + PASSWORD);
    let mut run = ground.run(ENDLESS, "", "labels").start();
    run.expect("keeping a");
    ground.cleanup("").exits(0, "/a, since its run is still going on");
    run.signal(Signal::KILL);
    run.finish();
    assert_eq!(ground.names("configmaps -l brownout.example/run"), "configmap/shared\n");

    let keeper = format!("python3 {} {} cloud", subject_file("keeper.py"), ground.namespace);
    let _operator = words(&keeper)
        .env("KUBECONFIG", &Cluster::shared().kubeconfig)
        .current_dir(ground.folder.path(""))
        .start();
    ground.cleanup("").exits(0, &format!("removed Widget {}/a", ground.namespace));
    assert_eq!(ground.names("widgets,secrets,configmaps"), "configmap/shared\n");
    assert_eq!(ground.cloud(), [""; 0]);
    ground.cleanup("").exits(0, "nothing was left over");
}

#[test]
fn files_of_the_users_are_not_taken_for_outputs() {
    let ground = Ground::new();
    let kubeconfig = &Cluster::shared().kubeconfig;
    let text = std::fs::read_to_string(kubeconfig).unwrap();
    let theirs = ground.folder.write("states.json", &text);
    let serve = format!(
        "serve --control 127.0.0.1:0 --for 1s --kubeconfig {kubeconfig} --write-kubeconfig {theirs}"
    );
    brownout(&serve).run().exits(2, "that Brownout did not write");
    ground
        .run(&stages("{name: gone, do: delete}"), "--no-control", "")
        .run()
        .exits(2, "not a file of end states");
    assert_eq!(ground.folder.read("states.json"), text);
}
