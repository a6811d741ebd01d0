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
        repository.brownout("init").run().exits(0, "Wrote brownout.yaml");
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
fn init_and_the_smoke_suite_pass_a_kubebuilder_project_on_work() {
    in_host(|| {
        let repository = Repository::without("chart");
        let run_folder = sh("find /run");
        let ran = repository
            .brownout("run suite:smoke --report report.json --journal journal")
            .run()
            .exits(0, "PASS overall");
        assert_eq!(ran.stderr.matches("no such kind: Certificate, Issuer").count(), 1);
        let report: Value = serde_json::from_str(&repository.0.read("report.json")).unwrap();
        let judged_on: Vec<_> =
            report["runs"].as_array().unwrap().iter().map(|run| &run["judgedOn"]).collect();
        assert_eq!(judged_on, ["work"; 3]);
        // It writes that only for a defaulted Cache whose pods are Ready.
        assert_has(repository.0.read("journal"), "/caches/sample/status");
        assert_has(repository.0.read("journal"), r#""command":["brownout","run","watch-expired"]"#);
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
            .exits(0, "create statefulsets.apps elsewhere/sample-new");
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
        ran.exits(4, "its webhook does not answer: after 30 s, nothing listens on its port 9443");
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

#[test]
fn a_user_with_no_privileges_gets_what_a_kubelet_would_give() {
    in_host(|| {
        let home = Home::with(&["etcd", "kube-apiserver"]);
        let container = "args: ['--level=$(APP_LEVEL)', '$$(KEPT)'],
          envFrom: [{prefix: APP_, configMapRef: {name: settings}}],
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}},
                {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: key}}},
                {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}],
          resources: {limits: {cpu: 1500m}},
          livenessProbe: {exec: {command: [/only/in/the/image]}},
          volumeMounts: [{name: empty, mountPath: /tmp}, {name: all, mountPath: /etc/app},
                         {name: settings, mountPath: /app.conf, subPath: app.conf}]";
        let volumes = "{name: empty, emptyDir: {}}, {name: settings, configMap: {name: settings}},
          {name: all, projected: {sources: [{secret: {name: keys, items: [{key: key, path: deep/key}]}},
            {downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]}}";
        home.0.write("app.yaml", workload(container, volumes));
        home.0.write("subject", r#"#!/bin/sh -e
account=/var/run/secrets/kubernetes.io/serviceaccount
echo "args $*; env $APP_LEVEL $POD $KEY $CPUS ${KUBECONFIG:-unset}; user $(id -u) on $(hostname)"
echo "files $(cat /app.conf) $(wc -c </etc/app/deep/key) $(cat /etc/app/labels) $(cat $account/namespace)"
touch /tmp/only-inside
timeout 0.5 busybox nc -l -p 8081 || echo "listened: $?"
curl -s --cacert $account/ca.crt --oauth2-bearer "$(cat $account/token)" \
  "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/secrets"
"#);
        home.0.write("job.yaml", "expect: [succeeds]");
        sh(&format!("chmod +x {}", home.0.path("subject")));
        let _taken = std::net::TcpListener::bind("0.0.0.0:8081").unwrap();
        let run = |flags: &str| {
            let line = format!(
                "{NOBODY} ./brownout run job.yaml --job --local-cluster --apply app.yaml -n team {flags} -- ./subject"
            );
            words(&line)
                .current_dir(home.0.path(""))
                .env("KUBEBUILDER_ASSETS", home.0.path(""))
                .run()
        };
        let said = run("--as deploy/operator:main").text();
        for wanted in [
            "containers of its pod that do not run: helper",
            "args --level=high $(KEPT); env high my-operator-brownout [redacted] 2 unset; user 65534 on my-operator-brownout",
            r#"files from-file 12 app="op" team"#,
            "listened: 124",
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
    let script = "wait='kubectl wait --timeout 100s'
        $wait job/once --for condition=Complete
        $wait statefulset/db --for jsonpath={.status.readyReplicas}=2
        $wait pvc/data-db-1 --for jsonpath={.status.phase}=Bound
        kubectl delete statefulset db
        $wait pod/db-0 --for delete";
    let flags = format!("--local-cluster --controllers --job --apply {manifests}");
    let verdict = judge("expect: [succeeds]", &flags, &["sh", "-ec", script]).is("pass", "");
    assert!(
        !verdict.journal.contains("kube-controller-manager/"),
        "its traffic is not the subject's"
    );
}
