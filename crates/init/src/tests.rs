//! What is proposed for small repositories of each layout. None of them needs Helm or a cluster.

use brownout_cluster::Fields;
use brownout_profiles::document::{Document, to_yaml};
use brownout_spec::Setting;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::survey::objects_in;

const MAIN: &str = "package main\n\nfunc main() {}\n";
const GO_MOD: (&str, &str) = ("go.mod", "module example.com/widget-operator/v2\n");
const BINDING: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: it}, roleRef: {name: it}}";

fn crd(kind: &str, group: &str, spec: Value) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"properties": {"spec": spec}}});
    to_yaml(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "schema": schema}],
        },
    }))
}

fn widgets() -> String {
    crd("Widget", "a.example", json!({}))
}

fn widget(name: &str, spec: &str) -> String {
    format!("apiVersion: a.example/v1\nkind: Widget\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

/// `container` has further fields of its container.
fn deployment(container: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: widget-operator}}\n\
         spec: {{template: {{spec: {{containers: [{{name: it, {container}}}]}}}}}}\n"
    )
}

fn role(group: &str, resources: &str) -> String {
    format!(
        "{BINDING}\n---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: it}}, \
         rules: [{{apiGroups: ['{group}'], resources: [{resources}], verbs: [watch]}}]}}"
    )
}

struct Proposed {
    root: TempDir,
    file: Value,
}

impl Proposed {
    async fn from(files: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        propose(&Request { root: root.path(), values: &[] }).await.unwrap();
        let mut proposed = Self { root, file: Value::Null };
        proposed.setting();
        let text = proposed.text("brownout.yaml");
        let document = Document::read("", text.as_bytes(), brownout_cluster::MANIFEST_FORMAT);
        proposed.file = document.unwrap().deserialize().unwrap();
        proposed
    }

    fn setting(&self) -> Setting {
        Setting::from_project(&self.root.path().join("brownout.yaml")).unwrap()
    }

    fn text(&self, path: &str) -> String {
        std::fs::read_to_string(self.root.path().join(path)).unwrap()
    }

    fn objects(&self, key: &str) -> Vec<Value> {
        let paths = self.file[key].as_array().unwrap().iter().filter_map(Value::as_str);
        paths.flat_map(|path| objects_in(&self.text(path)).unwrap()).collect()
    }
}

#[tokio::test]
async fn the_go_command_is_the_one_that_the_image_runs_with_its_flags() {
    let recipe = "\u{feff}FROM go\r\nENV GOOS=linux\r\nFROM base\r\nENV MODE=all HOME=/app\r\n\
        ENTRYPOINT [\"tini\", \"--\", \\\r\n \"/syncd\", \"serve\"]\r\nCMD [\"-v\"]\r\n";
    let mut files = vec![
        GO_MOD,
        ("cmd/manager-gen/main.go", MAIN),
        ("cmd/syncd/main.go", MAIN),
        ("examples/operator/main.go", MAIN),
        ("docker/Dockerfile", recipe),
        ("web/Dockerfile", "FROM python\nCMD python3 app.py"),
        ("web/app.py", ""),
    ];
    let file = Proposed::from(&files).await.file;
    assert_eq!(file["build"], "go build -o bin/syncd ./cmd/syncd");
    assert_eq!(file["command"], "./bin/syncd serve -v");
    assert_eq!(file["env"], json!({"MODE": "all"}));

    let with_args = deployment("args: ['--in=$(NS)']");
    files.push(("deploy/it.yaml", &with_args));
    let script = r#"exec './bin/syncd' 'serve' '--in='"${NS}"''"#;
    assert_eq!(Proposed::from(&files).await.file["command"], json!(["sh", "-c", script]));

    // `as` supplies what the manifests have.
    let with_command = deployment("command: [/syncd, serve]");
    files.push(("deploy/it.yaml", &with_command));
    assert_eq!(Proposed::from(&files).await.file["command"], "./bin/syncd");
}

#[tokio::test]
async fn a_subcommand_is_found_in_the_code() {
    let code = format!(
        "{MAIN} root := cobra.Command{{Use: \"it\"}}; root.AddCommand(&cobra.Command{{Use: \"start\", Run: f}})"
    );
    let file = Proposed::from(&[GO_MOD, ("cmd/main.go", &code)]).await.file;
    assert_eq!(file["command"], "./bin/manager start");
}

#[tokio::test]
async fn python_gets_the_flags_of_its_image_and_a_place_for_its_libraries() {
    let file = Proposed::from(&[
        ("Dockerfile", "FROM python\nCMD kopf run --liveness=http://:8080/ -A /app/main.py"),
        ("sidecar/main.py", "print()"),
        ("src/main.py", "import kopf"),
        ("src/requirements.txt", "kopf"),
    ])
    .await
    .file;
    let command = ".brownout-venv/bin/kopf run --liveness=http://:8080/ -A src/main.py";
    assert_eq!(file["command"], command);
    assert!(file.text("/build").contains("pip install --quiet -r src/requirements.txt"));
}

#[tokio::test]
async fn the_maven_module_and_the_cargo_binary_are_the_operators() {
    let maven = Proposed::from(&[
        ("pom.xml", "<packaging>pom</packaging>"),
        ("api/pom.xml", ""),
        ("api/src/main/java/a/Check.java", "static void main("),
        ("core/pom.xml", ""),
        ("core/src/main/java/a/b/Main.java", "static void main("),
        ("core/src/main/java/a/b/Loop.java", "implements Reconciler<Widget>"),
    ])
    .await
    .file;
    assert!(maven.text("/build").contains("-pl core -am package"));
    assert_eq!(maven["command"][3], "a.b.Main");
    assert_eq!(maven["apply"], json!(["core/target/classes/META-INF/fabric8"]));

    let bins = "[package]\nname = \"p\"\n[[bin]]\nname = \"crdgen\"\n[[bin]]\nname = \"run-it\"";
    let cargo = Proposed::from(&[("Cargo.toml", "[workspace]"), ("op/Cargo.toml", bins)]).await;
    assert_eq!(cargo.file["command"], "./target/debug/run-it");
}

#[tokio::test]
async fn a_folder_of_manifests_is_applied_without_its_variants_and_samples() {
    let (crd, plain) = (widgets(), deployment(""));
    let file = Proposed::from(&[
        GO_MOD,
        ("examples/app.yaml", &plain),
        ("manifests/crd.yaml", &crd),
        ("manifests/deployment-hosted.yaml", &plain),
        ("manifests/deployment.yaml", &plain),
        ("manifests/rbac.yaml", BINDING),
        ("manifests/widget.yaml", &widget("a", "{size: 1}")),
    ])
    .await
    .file;
    let applied = ["manifests/crd.yaml", "manifests/deployment.yaml", "manifests/rbac.yaml"];
    assert_eq!(file["apply"], json!(applied));
    assert_eq!(file["as"], "deployment/widget-operator");
    assert_eq!(file["work"], json!(["manifests/widget.yaml"]));
}

#[tokio::test]
async fn a_template_is_filled_in_and_what_its_pod_lacks_is_made() {
    let template = deployment(
        "image: {{ .Image }}, env: [{name: A, value: '{{.Profile}}'}, \
         {name: B, valueFrom: {secretKeyRef: {name: login, key: token}}}]",
    );
    let proposed = Proposed::from(&[("install/it.yaml", &template)]).await;
    let [deployment, secret] = &proposed.objects("apply")[..] else { panic!("{}", proposed.file) };
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "registry.invalid/image:latest");
    assert_eq!(Vec::from_iter(container.items("/env").iter().map(|it| &it["name"])), ["B"]);
    assert_eq!((secret.name(), secret.text("/stringData/token")), ("login", "placeholder"));
}

#[tokio::test]
async fn a_bundle_gives_the_workload_its_rights_and_a_sample() {
    let pod = json!({"serviceAccountName": "it", "containers": [{"name": "it"}]});
    let examples = json!(objects_in(&widget("listed", "{size: 1}"))).to_string();
    let version = to_yaml(&json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": "it", "annotations": {"alm-examples": examples}},
        "spec": {"install": {"spec": {
            "permissions": [{"serviceAccountName": "it", "rules": []}],
            "deployments": [{"name": "manager", "spec": {"template": {"spec": pod}}}],
        }}},
    }));
    let files = [("b/it.clusterserviceversion.yaml", &*version), ("b/crd.yaml", &widgets())];
    let proposed = Proposed::from(&files).await;
    let kinds = Vec::from_iter(proposed.objects("apply").iter().map(|it| it.kind().to_owned()));
    assert_eq!(kinds[1..], ["ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Deployment"]);
    assert_eq!(proposed.file["as"], "deployment/manager");
    assert_eq!(proposed.objects("work")[0].name(), "listed");
}

#[tokio::test]
async fn samples_rank_from_examples_through_manuals_to_the_schema_and_the_scaffold() {
    let spec = json!({"required": ["size", "mode", "ports", "wait"], "properties": {
        "size": {"type": "integer", "minimum": 3},
        "mode": {"type": "string", "enum": ["", "fast"]},
        "ports": {"type": "array", "items": {"type": "integer"}},
        "wait": {"type": "string", "pattern": "^[0-9]+s$"},
        "spare": {"type": "string"},
    }});
    let crd = crd("Widget", "a.example", spec);
    let (blank, invalid) = (widget("blank", ""), widget("b", "{size: -1}"));
    let mut files = vec![
        ("crd.yaml", &*crd),
        ("config/samples/widget.yaml", &blank),
        ("examples/invalid.yaml", &invalid),
    ];
    let made = Proposed::from(&files).await.objects("work");
    assert_eq!(made[0]["spec"], json!({"size": 3, "mode": "fast", "ports": [1], "wait": "1s"}));

    let manual =
        format!("Try:\n```sh\nkubectl apply -f - <<EOF\n{}EOF\n```", widget("told", "{a: 1}"));
    files.push(("README.md", &manual));
    assert_eq!(Proposed::from(&files).await.objects("work")[0].name(), "told");

    let real = widget("real", "{size: 3}");
    files.push(("examples/widget.yaml", &real));
    assert_eq!(Proposed::from(&files).await.file["work"], json!(["examples/widget.yaml"]));
}

#[tokio::test]
async fn a_controller_with_no_crd_gets_the_kinds_that_it_watches() {
    let secret = |name: &str, key: &str| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, annotations: {{{key}: x}}}}}}"
        )
    };
    let proposed = Proposed::from(&[
        GO_MOD,
        ("deploy/it.yaml", &deployment("")),
        ("deploy/rbac.yaml", &role("", "secrets, configmaps")),
        ("examples/a.yaml", &secret("plain", "note")),
        ("test/b.yaml", &secret("marked", "widget.example/copy")),
    ])
    .await;
    let titles = Vec::from_iter(proposed.objects("work").iter().map(Fields::title));
    assert_eq!(titles, ["Secret marked", "ConfigMap example"]);
}

#[test]
fn only_roles_that_are_all_known_show_that_it_writes_nothing() {
    let only_reads = |roles: String| {
        let parts = vec![part::Part::found("rbac.yaml", objects_in(&roles).unwrap())];
        install::Install { parts, ..Default::default() }.only_reads()
    };
    assert!(only_reads(role("", "services")));
    assert!(only_reads(role("", "events").replace("watch", "create")));
    assert!(!only_reads(role("", "services").replace("watch", "patch")));
    assert!(!only_reads(
        role("", "services") + "\n---\n" + &BINDING.replace("name: it", "name: edit")
    ));
}

#[tokio::test]
async fn an_object_that_a_sample_names_can_be_added_from_beside_it() {
    let map =
        |name: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    let proposed = Proposed::from(&[
        GO_MOD,
        ("deploy/crd.yaml", &widgets()),
        ("examples/basic.yaml", &widget("w", "{from: default/source}")),
        ("examples/variant.yaml", &widget("w", "{from: elsewhere, size: 2}")),
        ("examples/source.yaml", &map("source")),
        ("examples/other.yaml", &map("other")),
    ])
    .await;
    let request = Request { root: proposed.root.path(), values: &[] };
    let survey = Survey::of(request.root);
    let mut draft = Draft::first(&survey, &installs(&request, &survey, Download::Never).await);
    assert_eq!([draft.add_companions(&survey), draft.add_companions(&survey)], [true, false]);
    let work = Vec::from_iter(draft.work_parts().map(part::Part::title));
    assert_eq!(work, ["examples/basic.yaml", "examples/source.yaml"]);
}

#[tokio::test]
async fn apis_that_it_reads_come_from_vendor_in_their_default_form() {
    let (group, api) = ("config.openshift.io", "vendor/example.com/api");
    let networks = crd("Network", group, json!({}));
    let variant = "metadata:\n  annotations:\n    release.openshift.io/feature-set: Preview\n";
    let proposed = Proposed::from(&[
        ("go.mod", "module github.com/openshift/widget-operator"),
        ("manifests/it.yaml", &deployment("")),
        ("manifests/rbac.yaml", &role(group, "networks")),
        (&format!("{api}/a.yaml"), &networks.replace("metadata:\n", variant)),
        (&format!("{api}/networks.yaml"), &networks),
        (&format!("{api}/unused.yaml"), &crd("Image", group, json!({}))),
    ])
    .await;
    assert_eq!(proposed.file["crds"], json!(["networks.config.openshift.io"]));
    let mut setting = proposed.setting();
    assert!(setting.to_apply().unwrap()[0].ends_with("api/networks.yaml"));
    let config = objects_in(&proposed.text("brownout.d/cluster-config.yaml")).unwrap();
    assert_eq!(config[0].title(), "Network cluster");
    setting.crds = vec!["netwroks.config.openshift.io".into()];
    assert!(setting.to_apply().unwrap_err().cause().contains("`netwroks."));
}

#[tokio::test]
async fn openshifts_kinds_that_are_not_at_hand_get_stand_ins_and_every_feature_is_listed() {
    let api = "vendor/github.com/openshift/api";
    let kinds = "featuregates.config.openshift.io:\n  \
        {GroupName: config.openshift.io, KindName: FeatureGate, PluralName: featuregates, Scope: Cluster, Version: v1, HasStatus: true}";
    let proposed = Proposed::from(&[
        ("go.mod", "module github.com/openshift/widget-operator"),
        ("manifests/it.yaml", &deployment("env: [{name: RELEASE_VERSION, value: '4.1'}]")),
        ("manifests/rbac.yaml", &role("config.openshift.io", "featuregates")),
        (&format!("{api}/config/v1/zz_generated.featuregated-crd-manifests.yaml"), kinds),
        (&format!("{api}/features/features.go"), "Fast = newFeatureGate(\"Fast\")"),
    ])
    .await;
    let crds = objects_in(&proposed.text("brownout.d/stand-in-crds.yaml")).unwrap();
    assert_eq!(crds[0].name(), "featuregates.config.openshift.io");
    let config = objects_in(&proposed.text("brownout.d/cluster-config.yaml")).unwrap();
    let gates = json!([{"version": "4.1", "disabled": [{"name": "Fast"}]}]);
    assert_eq!(config[0]["status"]["featureGates"], gates);
}

#[tokio::test]
async fn a_file_is_always_written_and_none_of_the_users_is_touched() {
    let empty = Proposed::from(&[]).await;
    assert!(empty.text("brownout.yaml").contains("\n# command:\n"));
    let again = propose(&Request { root: empty.root.path(), values: &[] }).await;
    assert!(again.is_err_and(|error| error.cause().contains("already")));

    let mine =
        Proposed::from(&[("crd.yaml", &widgets()), ("brownout.d/widget.yaml", "mine")]).await;
    assert_eq!(mine.file["work"], json!(["brownout-2.d/widget.yaml"]));
    assert_eq!(mine.text("brownout.d/widget.yaml"), "mine");

    let root = tempfile::tempdir().unwrap();
    let mut output = Output::in_folder(root.path()).unwrap();
    let draft = Draft::of(&Survey::of(root.path()), Default::default());
    let file = output.write(&draft, &Outcome::Untried).unwrap();
    std::fs::write(&file, "edited").unwrap();
    assert!(output.write(&draft, &Outcome::Untried).is_err());
    assert_eq!(std::fs::read_to_string(file).unwrap(), "edited");
}
