//! An operator as it ships: `--as`, `--controllers`, kustomizations and charts.

use std::process::Command;

use serde_json::Value;

use crate::support::*;

const BRIEF: &str = "expect: [survives, reconciles]\nsettle: 0s";

/// A copy of the operator in kubebuilder's layout, after `brownout init`.
struct Repository(Folder);

impl Repository {
    fn without(removed: &str) -> Self {
        let repository = Self(Folder::new());
        let subjects = subject_file("");
        repository.shell(&format!(
            "cp -RL {subjects}/kubebuilder/. {subjects}/go.* .; sed -i '1s|$|/kubebuilder|' go.mod
             cp config/samples/cache.yaml sample.yaml; rm -rf {removed}"
        ));
        repository.0.write("brief.yaml", BRIEF);
        repository.brownout("init --no-check").run().exits(0, "Wrote brownout.yaml");
        repository
    }

    fn shell(&self, script: &str) {
        sh(&format!("cd {}; {script}", self.0.path("")));
    }

    /// It has no privileges, and yet the user's own Go and its caches.
    fn brownout(&self, arguments: &str) -> Command {
        let mut command =
            words(&format!("unshare --map-user=1000 --map-group=1000 {BROWNOUT} {arguments}"));
        command.current_dir(self.0.path("")).env("CGO_ENABLED", "0");
        command
    }

    /// Runs with one edit to a file, and takes it back.
    fn run_with(&self, file: &str, old: &str, new: &str) -> Ran {
        let original = self.0.read(file);
        assert_has(&original, old);
        self.0.write(file, original.replace(old, new));
        let ran = self.brownout("run brief.yaml").run();
        self.0.write(file, original);
        ran
    }
}

#[test]
fn the_guides_take_a_kubebuilder_project_from_init_to_a_pass_on_work() {
    in_host(|| {
        let repository = Repository::without("chart");
        repository.shell("rm brownout.yaml brief.yaml sample.yaml");
        let run_folder = sh("find /run");
        let unprivileged = ["unshare", "--map-user=1000", "--map-group=1000"];
        let ran = follow("docs/operators.md", &repository.0, &unprivileged);
        assert_eq!(ran[1].stderr.matches("no such kind: Certificate, Issuer").count(), 1);

        repository.brownout("report run.jsonl --report report.json").run().exits(0, "");
        let report: Value = serde_json::from_str(&repository.0.read("report.json")).unwrap();
        let judged_on: Vec<_> =
            report["runs"].as_array().unwrap().iter().map(|run| &run["judgedOn"]).collect();
        assert_eq!(judged_on, ["work"; 3]);
        let journal = repository.0.read("run.jsonl");
        // It writes that only for a defaulted Cache whose pods are Ready.
        assert_has(&journal, "/caches/sample/status");
        assert_has(&journal, r#""command":["brownout","run","watch-expired"]"#);

        assert_eq!(follow("docs/long-runs.md", &repository.0, &unprivileged).len(), 1);
        assert_eq!(sh("find /run"), run_folder);
    });
}

#[test]
fn the_same_operator_works_from_its_chart() {
    in_host(|| {
        let repository = Repository::without("config");
        assert_has(repository.0.read("brownout.yaml"), "as: deployment/cache\n");
        repository.shell("helm package chart");
        repository
            .brownout("run brief.yaml --apply cache-0.1.0.tgz --namespace elsewhere")
            .run()
            .exits(0, "as with no faults");
        repository.0.write("empty.yaml", "clusterDomain: ''");
        repository
            .brownout("run brief.yaml --values empty.yaml")
            .run()
            .exits(2, "chart does not render")
            .exits(2, "clusterDomain is needed");
        repository
            .run_with("sample.yaml", "replicas: 2", "replicas: 9")
            .exits(2, "a cache has at most 5 members");
    });
}

#[test]
fn a_subject_that_cannot_work_is_told_why() {
    in_host(|| {
        let repository = Repository::without("chart");
        let manager = "config/manager/manager.yaml";
        for (file, old, new, said) in [
            ("config/rbac/role.yaml", "watch, create, update", "watch, update", "create"),
            (manager, "CLUSTER_DOMAIN", "OTHER", "the variable CLUSTER_DOMAIN is not set"),
            (manager, ":8081\"", ":8080\"", "address already in use"),
            (
                manager,
                "secretName: webhook-server-cert",
                "secretName: other",
                "the Secret `cache-system/other`",
            ),
        ] {
            let ran = repository.run_with(file, old, new).exits(4, "");
            let error = ran.stderr.lines().find(|line| line.starts_with("error:"));
            assert_has(error.or(ran.stdout.lines().nth(1)).unwrap(), said);
            assert!(!ran.stderr.contains("fault `"), "{}", ran.stderr);
        }
    });
}

#[test]
fn a_webhook_that_does_not_answer_is_named() {
    in_host(|| {
        let repository = Repository::without("chart");
        repository.shell("sed -i '/livenessProbe/,/initialDelay/d' config/manager/manager.yaml");
        let ran = repository.brownout("run brief.yaml --config brownout.yaml -- sleep 600").run();
        ran.exits(4, "after 30 s, its webhook does not answer: nothing listens on its port 9443");
    });
}

fn workload(container: &str, volumes: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings}}, data: {{LEVEL: high, app.conf: from-file}}}}
---
{{apiVersion: v1, kind: Secret, metadata: {{name: keys}}, stringData: {{key: s3cr3t-value}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: my-operator}}
spec:
  selector: {{matchLabels: {{app: op}}}}
  template:
    metadata: {{labels: {{app: op}}}}
    spec:
      containers: [{{name: main, image: none, {container}}}, {{name: helper, image: none}}]
      volumes: [{volumes}]"
    )
}

/// A Service, and the rights to look at workloads.
const NEIGHBOURS: &str = "
---
{apiVersion: v1, kind: Service, metadata: {name: my-db}, spec: {ports: [{port: 5432}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: look},
 rules: [{apiGroups: ['', apps], resources: [pods, replicasets, deployments, statefulsets, configmaps], verbs: ['*']}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: look},
 roleRef: {kind: Role, name: look}, subjects: [{kind: ServiceAccount, name: default}]}";

#[test]
fn without_namespaces_a_stand_in_finds_its_volumes_and_a_stateful_set_keeps_it() {
    let folder = Folder::new();
    let container = "args: [--config=/etc/app/app.conf],
      volumeMounts: [{name: settings, mountPath: /etc/app}, {name: settings, mountPath: /tmp/serving/certs}]";
    let set = workload(container, "{name: settings, configMap: {name: settings}}")
        .replace("Deployment", "StatefulSet")
        .replace("\nspec:", "\nspec:\n  replicas: 3\n  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]");
    let manifests = folder.write("app.yaml", set + NEIGHBOURS);
    let subject = folder.write("subject", r#"#!/bin/sh -e
kubectl wait statefulset/my-operator --for jsonpath={.status.readyReplicas}=1 --timeout 100s
echo $(cat "${1#*=}" "$TMPDIR/serving/certs/LEVEL") $(kubectl get pods -o jsonpath='{..containerStatuses[0].name} {..ownerReferences[0].kind} {..generateName}').
"#);
    words("chmod +x").arg(&subject).run().ok();
    let flags = format!(
        "--local-cluster --controllers --job --isolate never --apply {manifests} --as sts/my-operator:main"
    );
    // A pod that the controller had made would have a `generateName`.
    judge("expect: [succeeds]", &flags, &[&subject]).is("pass", "from-filehigh main StatefulSet .");
}

#[test]
fn profiles_run_at_once_with_a_nameserver_and_in_turn_with_a_server_that_they_would_share() {
    let folder = Folder::new();
    folder.write("app.yaml", workload("args: []", "") + NEIGHBOURS);
    for profile in ["one.yaml", "two.yaml"] {
        folder.write(profile, "expect: [succeeds]");
    }
    let run = |flags: &str| {
        brownout(&format!(
            "run one.yaml two.yaml --job --local-cluster --apply app.yaml --as deploy/my-operator:main {flags}"
        ))
        .current_dir(folder.path(""))
        .run()
    };
    folder.write(
        "meet.sh",
        "getent ahostsv4 db.test && mktemp here.XXXXXX || exit
         until [ $(ls here.* | wc -l) -ge 2 ]; do sleep 0.1; done",
    );
    run("--target name=dns,protocol=dns,record=db.test=192.0.2.7 -- sh meet.sh")
        .exits(0, "[0/2] two: running");
    folder.write("project.yaml", "{version: 1, targets: [{name: db, upstream: '127.0.0.1:1'}]}");
    run("--config project.yaml -- true").exits(0, "one at a time, since they share `db`");
}

#[test]
fn a_user_with_no_privileges_gets_what_a_kubelet_would_give() {
    in_host(|| {
        let home = Home::with(&["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]);
        let container = "command: [tini, --, /manager], args: ['--level=$(APP_LEVEL)', '$$(KEPT)', '$(MY_DB_SERVICE_PORT)'],
          envFrom: [{prefix: APP_, configMapRef: {name: settings}}],
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}},
                {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: key}}},
                {name: FILE, value: app.conf},
                {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}],
          resources: {limits: {cpu: 1500m}},
          livenessProbe: {exec: {command: [/only/in/the/image]}},
          volumeMounts: [{name: empty, mountPath: /tmp}, {name: all, mountPath: /etc/app},
                         {name: settings, mountPath: /app.conf, subPath: app.conf},
                         {name: settings, mountPath: /settings}, {name: settings, mountPath: /by-variable, subPathExpr: '$(FILE)'}]";
        let volumes = "{name: empty, emptyDir: {}}, {name: settings, configMap: {name: settings, defaultMode: 0750}},
          {name: all, projected: {sources: [{secret: {name: keys, items: [{key: key, path: deep/key, mode: 0400}]}},
            {downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]}}";
        home.0.write("app.yaml", workload(container, volumes) + NEIGHBOURS);
        let on_host =
            http_origin(|_| "HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nfrom host\n".into());
        home.0.write("subject", r#"#!/bin/sh -e
account=/var/run/secrets/kubernetes.io/serviceaccount
echo "args $*; env $APP_LEVEL $POD $KEY $CPUS ${KUBECONFIG:-unset}; user $(id -u) on $(hostname)"
echo "files $(cat /app.conf) $(wc -c </etc/app/deep/key) $(head -1 /etc/app/labels) $(cat $account/namespace)"
touch /tmp/only-inside
timeout 0.5 busybox nc -l -p 8081 || echo "listened: $?"
curl -s --cacert $account/ca.crt --oauth2-bearer "$(cat $account/token)" \
  "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/secrets"
echo "modes" $(stat -c %a /app.conf /etc/app/deep/key /etc/app/labels) $(cat /by-variable)
curl -s "$ON_HOST"
kubectl="./kubectl --server https://kubernetes.default.svc --certificate-authority $account/ca.crt --token $(cat $account/token)"
$kubectl wait deployment/my-operator --for jsonpath={.status.readyReplicas}=1 --timeout 100s
echo "owners" $($kubectl get pods,replicasets -o jsonpath={..ownerReferences[*].kind})
$kubectl patch configmap settings --patch '{"data": {"LEVEL": null}}'
timeout 100 sh -c 'while test -e /settings/LEVEL; do sleep 0.1; done'
echo "left" $(ls /settings)
"#);
        home.0.write("job.yaml", "expect: [succeeds]");
        sh(&format!("chmod +x {}", home.0.path("subject")));
        let _taken = std::net::TcpListener::bind("0.0.0.0:8081").unwrap();
        let run = |flags: &str| {
            let line = format!(
                "{NOBODY} ./brownout run job.yaml --job --local-cluster --controllers --apply app.yaml -n team --env ON_HOST={on_host} {flags} -- ./subject"
            );
            words(&line)
                .current_dir(home.0.path(""))
                .env("KUBEBUILDER_ASSETS", home.0.path(""))
                .run()
        };
        let said = run("--as deploy/operator:main").text();
        for wanted in [
            "containers of its pod that do not run: helper",
            "args --level=high $(KEPT) 5432; env high my-operator-brownout [redacted] 2 unset; user 65534 on my-operator-brownout",
            r#"files from-file 12 app="op" team"#,
            "listened: 124",
            "modes 750 400 644 from-file",
            "from host",
            "owners ReplicaSet Deployment\n",
            "left app.conf\n",
            "a probe is not run, since only the image has `/only/in/the/image`",
            r#"User \"system:serviceaccount:team:default\" cannot list"#,
        ] {
            assert_has(&said, wanted);
        }
        assert!(!std::path::Path::new("/tmp/only-inside").exists());
        run("--as deploy/operator").exits(2, "it has several containers: main, helper");
        run("--as deploy/other").exits(2, "name one of deployment/my-operator");
    });
}

#[test]
fn a_failed_liveness_probe_is_a_restart() {
    in_host(|| {
        let folder = Folder::new();
        let probe = "ports: [{name: health, containerPort: 8081}],
          startupProbe: {tcpSocket: {port: health}, periodSeconds: 1, failureThreshold: 100},
          livenessProbe: {httpGet: {path: /well, port: health}, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 2}";
        let manifests = folder.write("app.yaml", workload(probe, ""));
        let script = format!(
            "cd {}; touch well; busybox httpd -f -p 8081 &
             while curl -sko /dev/null https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/version; do sleep 0.2; done
             rm well; wait",
            folder.path("")
        );
        let profile =
            rule("apiserver", "inject: refuse, after: 3s, for: 60s") + "\nexpect: [survives]";
        let flags = format!(
            "--local-cluster --apply {manifests} --as deployment/my-operator:main --no-control"
        );
        let verdict = judge(&profile, &flags, &["sh", "-c", &script]);
        verdict.is("fail", "failed 2 times in a row, last with: GET /well gave 404");
    });
}

/// A chart's template. Its pod also mounts a Secret that only OpenShift would make.
const EXTRAS: &str = r#"
{{- $has := .Capabilities.APIVersions }}
apiVersion: brownout.example/v1
kind: Widget
metadata:
  name: fixture
  labels:
    helm: {{ .Capabilities.KubeVersion.Minor }}-{{ $has.Has "policy/v1/PodDisruptionBudget" }}-{{ $has.Has "brownout.example/v1/Widget" }}-{{ $has.Has "route.openshift.io/v1" }}
spec: null
status: {phase: Provisioned}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}},
 spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}}
---
{apiVersion: v1, kind: Service, spec: {ports: [{port: 443}]},
 metadata: {name: web, annotations: {service.beta.openshift.io/serving-cert-secret-name: a-certificate}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: needy}, spec: {restartPolicy: Never, serviceAccountName: own,
 volumes: [{name: a, secret: {secretName: a-certificate}}, {name: b, secret: {secretName: db}}],
 containers: [{name: c, image: none, env: [{name: USER, valueFrom: {secretKeyRef: {name: db, key: user}}}]}]}}
"#;

#[test]
fn controllers_run_pods_bind_claims_finish_jobs_and_collect_garbage() {
    let folder = Folder::new();
    let pod = "spec: {restartPolicy: POLICY, containers: [{name: c, image: none}]}";
    let manifests = folder.write("app.yaml", format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: once}}, spec: {{template: {{{}}}}}}}
---
{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{replicas: 2, selector: {{matchLabels: {{a: b}}}},
  template: {{metadata: {{labels: {{a: b}}}}, {}}},
  volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}]}}}}",
        pod.replace("POLICY", "Never"),
        pod.replace("POLICY", "Always"),
    ));
    let chart = folder.path("chart");
    std::fs::create_dir_all(format!("{chart}/templates")).unwrap();
    folder.write("chart/Chart.yaml", "{apiVersion: v2, name: extras, version: 1.0.0}");
    folder.write("chart/templates/all.yaml", EXTRAS);
    let script = "wait='kubectl wait --timeout 100s'
        $wait job/once --for condition=Complete
        $wait statefulset/db --for jsonpath={.status.readyReplicas}=2
        $wait pvc/data-db-1 --for jsonpath={.status.phase}=Bound
        kubectl delete statefulset db
        $wait pod/db-0 --for delete
        lacks() { $wait pod/needy --for \"jsonpath={.status.containerStatuses[0].state.waiting.message}=waiting for the $*\"; }
        lacks Secret db; kubectl create secret generic db
        lacks key user in the Secret db; kubectl patch secret db --patch '{\"stringData\": {\"user\": \"a\"}}'
        lacks ServiceAccount own; kubectl create serviceaccount own
        $wait pod/needy --for condition=Ready
        $wait job/hook --for condition=Complete
        echo found $(kubectl get pod/needy widget/fixture -o 'jsonpath={..status.phase} {..labels.helm}')";
    let widgets = subject_file("widgets.yaml");
    let flags = format!(
        "--local-cluster --controllers --job --apply {manifests} --apply {widgets} --apply {chart}"
    );
    let verdict = judge("expect: [succeeds]", &flags, &["sh", "-ec", script])
        .is("pass", "found Running Provisioned 34-true-true-false")
        .is("pass", "Helm hooks that do nothing, since no container runs: Job hook");
    assert!(
        !verdict.journal.contains("kube-controller-manager/"),
        "its traffic is not the subject's"
    );
}
