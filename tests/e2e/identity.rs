//! Kubeconfigs as people have them, and callers who stay who they are.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

const WHOAMI: &str = "auth whoami -o jsonpath={.status.userInfo.username}";

/// Who a subject is, with this as its ambient kubeconfig. A step must reach the cluster too.
fn whoami(kubeconfig: &str, flags: &str) -> String {
    let profile = rule("apiserver", "inject: {latency: {delay: 1ms}}")
        + "\nexpect: [succeeds, converges: {command: kubectl version}]";
    let ran = brownout(&format!("run - --job {flags} -- kubectl {WHOAMI}"))
        .env("KUBECONFIG", kubeconfig)
        .feed(profile)
        .exits(0, "PASS");
    ran.stderr.lines().find_map(|line| Some(line.split_once("| ")?.1.to_owned())).unwrap()
}

#[test]
fn every_kind_of_credential_works() {
    let cluster = Cluster::shared();
    let files = &Cluster::shared().pki.0;
    let inline = |name: &str| words("base64 -w0").feed(files.read(name)).ok();
    let plugin = |name: &str, status| {
        let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        let path = files.write(
            name,
            format!("#!/bin/sh\ntest \"$1$MODE\" = ab && cat <<'END'\n{answer}\nEND\n"),
        );
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        format!(
            "exec: {{apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: ./{name}, args: [a], env: [{{name: MODE, value: b}}]}}"
        )
    };
    files.write("token-file", format!("{}\n", Cluster::LOW_TOKEN));
    let certificate = json!({"clientCertificateData": files.read("other.crt"), "clientKeyData": files.read("other.key")});
    for (user, name) in [
        ("client-certificate: admin.crt, client-key: ./admin.key".into(), "admin"),
        (
            format!(
                "client-certificate-data: {}, client-key-data: {}",
                inline("other.crt"),
                inline("other.key")
            ),
            "other",
        ),
        (format!("token: {}", Cluster::LOW_TOKEN), "low"),
        ("tokenFile: token-file".into(), "low"),
        (format!("token: {}, as: someone", Cluster::ADMIN_TOKEN), "someone"),
        (plugin("token-plugin", json!({"token": Cluster::LOW_TOKEN})), "low"),
        (plugin("certificate-plugin", certificate.clone()), "other"),
        (format!("token: {}, {}", Cluster::LOW_TOKEN, plugin("unused-plugin", certificate)), "low"),
        (
            format!(
                "client-certificate: admin.crt, client-key: admin.key, {}",
                plugin("mute-plugin", json!(null))
            ),
            "admin",
        ),
    ] {
        assert_eq!(whoami(&cluster.write_kubeconfig("", &user), ""), name, "{user}");
    }
}

#[test]
fn several_files_merge_and_a_context_can_be_chosen() {
    let cluster = Cluster::shared();
    let folder = Folder::new();
    let extra = format!(
        "contexts: [{{name: low, context: {{cluster: c, user: low}}}}]\nusers: [{{name: low, user: {{token: {}}}}}]\npreferences:\n",
        Cluster::LOW_TOKEN
    );
    let list = format!(
        "{}:{}:{}:{}",
        folder.path("missing"),
        folder.write("empty", ""),
        folder.write("extra", extra),
        cluster.kubeconfig
    );
    assert_eq!([whoami(&list, ""), whoami(&list, "--context low")], ["admin", "low"]);
}

#[test]
fn the_server_can_be_verified_under_another_name_or_not_at_all() {
    let cluster = Cluster::shared();
    let token = format!("token: {}", Cluster::LOW_TOKEN);
    let server = format!("server: 'https://localhost:{}'", cluster.address.port());
    for trust in [
        "certificate-authority: ca.crt, tls-server-name: api.test",
        "insecure-skip-tls-verify: true",
    ] {
        assert_eq!(
            whoami(&cluster.write_kubeconfig(&format!("{server}, {trust}"), &token), ""),
            "low"
        );
    }
}

#[test]
fn a_server_url_may_have_a_path() {
    let cluster = Cluster::shared();
    let mut gateway = cluster.kubectl("proxy --port 0 --api-prefix /k8s/one/").start();
    let address = gateway.expect("Starting to serve").rsplit(' ').next().unwrap().to_owned();
    let kubeconfig = cluster.write_kubeconfig(&format!("server: 'http://{address}/k8s/one'"), "");
    let profile = rule(
        "apiserver",
        "inject: {status: {code: 429, retryAfter: 1s}}, match: {verb: list, path: /api/v1/namespaces}, times: 1",
    );
    judge(&profile, &format!("--kubeconfig {kubeconfig} --job"), &["kubectl", "get", "ns"])
        .is("pass", "kube-system");
}

#[test]
fn an_admin_kubeconfig_raises_nobody() {
    let cluster = Cluster::shared();
    let proxied = Cluster::shared().proxied();
    assert_eq!(proxied.kubectl(WHOAMI).run().ok(), "admin");
    for version in ["--http2", "--http1.1"] {
        for (token, name) in [(Cluster::LOW_TOKEN, "low"), ("", "system:anonymous")] {
            let answer = proxied.curl(token, "/api/v1/secrets").arg(version).run().ok();
            assert_has(&answer, &format!("User \\\"{name}\\\" cannot list"));
            assert_eq!(answer, cluster.curl(token, "/api/v1/secrets").run().ok());
        }
    }
    // Not even the cluster's own administrator certificate is Brownout's to believe.
    proxied
        .curl("", "/api/v1/secrets")
        .args(cluster.pki.fill("--cert @admin.crt --key @admin.key").split(' '))
        .run()
        .fails("curl: (");
    assert_eq!(std::fs::metadata(&proxied.kubeconfig).unwrap().permissions().mode() & 0o777, 0o600);
    // fabric8 takes every PKCS#8 key for RSA.
    let written: serde_json::Value =
        serde_json::from_str(&proxied.folder.read("kubeconfig")).unwrap();
    let key = words("base64 -d")
        .feed(written["users"][0]["user"]["client-key-data"].as_str().unwrap())
        .ok();
    words("openssl rsa -check -noout").feed(key).exits(0, "RSA key ok");
    let real_key = words("base64 -w0").feed(cluster.pki.0.read("admin.key")).ok();
    assert!(
        !proxied.folder.read("kubeconfig").contains(&real_key)
            && !proxied.folder.read("journal").contains(Cluster::LOW_TOKEN)
    );
}

#[test]
fn an_upstream_certificate_is_lent_only_to_its_owner_and_those_named() {
    let cluster = Cluster::shared();
    let tls = "cert=@server.crt,key=@server.key,client-ca=@ca.crt,upstream-ca=@ca.crt,upstream-cert=@admin.crt,upstream-key=@admin.key";
    for (lending, caller, allowed) in [
        ("", "admin", true),
        ("", "other", false),
        ("", "", false),
        (",lend-to=other", "other", true),
    ] {
        let serve = Serve::start(&cluster.pki.fill(&format!(
            "--target name=t,protocol=kubernetes,upstream={},{tls}{lending}",
            cluster.address
        )));
        let certificate = if caller.is_empty() {
            String::new()
        } else {
            format!("--cert @{caller}.crt --key @{caller}.key")
        };
        let answer = words(&cluster.pki.fill(&format!(
            "curl -sS --cacert @ca.crt {certificate} https://{}/api/v1/secrets",
            serve.address()
        )))
        .run()
        .ok();
        assert_has(answer, if allowed { "SecretList" } else { "system:anonymous" });
    }
}

#[test]
fn no_credential_reaches_the_terminal_the_journal_or_the_report() {
    let cluster = Cluster::shared();
    let kubeconfig = cluster.write_kubeconfig(
        "",
        &format!(
            "client-certificate: admin.crt, client-key: admin.key, token: {}",
            Cluster::ADMIN_TOKEN
        ),
    );
    let leak = format!(
        "kubectl -v=10 get --raw '/api?access_token={}'; grep -e key-data -e token $KUBECONFIG; cat {}; exit 1",
        Cluster::ADMIN_TOKEN,
        cluster.pki.0.path("admin.key")
    );
    let verdict = judge(
        "expect: [succeeds]",
        &format!("--kubeconfig {kubeconfig} --job --no-control"),
        &["sh", "-c", &leak],
    )
    .is("fail", "\"client-key-data\": \"[redacted]\"");
    let everything = format!("{}{}{}", verdict.ran.text(), verdict.journal, verdict.report);
    for secret in cluster
        .pki
        .0
        .read("admin.key")
        .lines()
        .filter(|line| !line.starts_with("-----"))
        .chain([Cluster::ADMIN_TOKEN])
    {
        assert!(!everything.contains(secret), "{secret}");
    }
}
