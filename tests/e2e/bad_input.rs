//! Wrong flags, files and surroundings: exit 2 or 4, with the place, the cause and a suggestion.

use crate::support::*;

#[test]
fn a_wrong_flag_or_profile_is_exit_2() {
    let folder = Folder::new();
    let endless = rule("t", "inject: reset") + "\nexpect: [recovers]";
    let config = "targets:\n  - name: t\n    upsteam: a:1\n";
    let endless = folder.write("endless.yaml", endless);
    let config = folder.write("config.yaml", config);
    let etcd = "run etcd-refused --target name=etcd,upstream=127.0.0.1:1";
    for (arguments, said) in [
        ("run apiserver-slwo -- true", "did you mean `apiserver-slow`?"),
        ("run missing.yaml -- true", "missing.yaml: cannot read it"),
        ("run etcd-refused -- true", "etcd-refused:11:5: there is no target named `etcd`"),
        (
            "run etcd-refused --local-cluster --set outage=15 -- true",
            "the value comes from --set outage=15",
        ),
        ("run etcd-refused --apply x -- true", "--local-cluster"),
        (&format!("{etcd} -- no-such-program"), "cannot start `no-such-program`"),
        (&format!("{etcd} -- echo {{target:etdc}}"), "did you mean `etcd`?"),
        (&format!("{etcd} -- echo {{kubeconfig}}"), "there is no cluster"),
        (&format!("{etcd} --timeout 5 -- true"), "has no unit"),
        (&format!("{etcd} --report r.txt -- true"), "end the name with .html, .json"),
        (&format!("{etcd} --report /nonexistent/r.json -- true"), "cannot write it"),
        (&format!("run {endless} --target name=t,upstream=a:1 -- true"), "never ends"),
        ("serve --target name=t,upstrem=a:1", "did you mean `upstream`?"),
        ("serve --target name=t,upstream=localhost", "has no port"),
        (
            "serve --target name=t,upstream=fe80::1%nope0,protocol=dns",
            "no network interface named `nope0`",
        ),
        (
            "serve --target name=t,upstream=127.0.0.1:9,listen=127.0.0.1:9",
            "Brownout's own listener",
        ),
        (
            "serve --target name=t,upstream=a:1 --target name=t,upstream=b:1,protocol=dns",
            "the same protocol",
        ),
        ("serve --control 0.0.0.0:0", "would let anyone on the network inject faults"),
        (&format!("serve --config {config}"), "config.yaml:3:5: unknown key `upsteam`"),
        (&format!("profiles check etcd-refused {config}"), "unknown key `targets`"),
    ] {
        brownout(arguments).run().exits(2, said);
    }
}

#[test]
fn a_wrong_certificate_is_exit_2() {
    let pki = Pki::new();
    for (settings, said) in [
        ("cert=@server.crt", "go together"),
        ("cert=@server.key,key=@server.key", "server.key: it holds no valid certificate"),
        ("cert=@server.crt,key=@server.crt", "it holds no private key"),
        ("cert=@server.crt,key=@admin.key", "does not belong to the certificate"),
        ("upstream-ca=@nope", "cannot read"),
        ("upstream-cert=@admin.crt,upstream-key=@admin.key", "would give its identity to anyone"),
    ] {
        brownout(
            &pki.fill(&format!(
                "serve --target name=t,protocol=http,upstream=127.0.0.1:1,{settings}"
            )),
        )
        .run()
        .exits(2, said);
    }
}

#[test]
fn a_wrong_kubeconfig_is_exit_2_and_is_never_quoted() {
    let cluster = Cluster::shared();
    let stranger = Pki::new();
    let server = format!("server: 'https://{}'", cluster.address);
    for (cluster_keys, user_keys, flags, said) in [
        ("", "", "--context y", "there is no context named `y`"),
        ("", "token: SECRET, client-certificate-data: '!'", "", ":6:"),
        ("", "token: SECRET, token: SECRET", "", "is repeated"),
        ("", "token: [SECRET", "", "not valid YAML"),
        ("", "exec: SECRET", "", "expected a map"),
        ("", "client-certificate: admin.crt, client-key: other.key", "", "does not belong"),
        ("", "tokenFile: nope", "", "tokenFile: cannot read"),
        ("", "exec: {command: no-such-plugin, installHint: get it}", "", "help: get it"),
        ("server: 'ftp://a'", "", "", "not an http or https URL"),
        (&format!("{server}, proxy-url: 'socks5://127.0.0.1:1'"), "", "", "proxy-url"),
        (
            &format!("{server}, certificate-authority: {}", stranger.0.path("ca.crt")),
            "",
            "",
            "does not trust the cluster",
        ),
        (
            &format!("{server}, certificate-authority: ca.crt, tls-server-name: wrong.test"),
            "",
            "",
            "tls-server-name",
        ),
    ] {
        let kubeconfig = cluster.write_kubeconfig(cluster_keys, user_keys);
        let text =
            brownout(&format!("run apiserver-slow --kubeconfig {kubeconfig} {flags} -- true"))
                .run()
                .exits(2, said)
                .text();
        assert!(text.contains("help: ") && !text.contains("SECRET"), "{text}");
    }
    brownout(&format!("serve --kubeconfig {0} --write-kubeconfig {0}", cluster.kubeconfig))
        .run()
        .exits(2, "would overwrite");
}

#[test]
fn a_wrong_manifest_is_exit_2() {
    let folder = Folder::new();
    for (manifest, said) in [
        ("kind: ConfigMap\n", "m.yaml:1:1: the object has no `apiVersion`"),
        (
            "---\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: A_}\n",
            "m.yaml:3:1: the API server refused the ConfigMap `A_`",
        ),
    ] {
        brownout(&format!(
            "run apiserver-slow --local-cluster --apply {} -- true",
            folder.write("m.yaml", manifest)
        ))
        .run()
        .exits(2, said);
    }
}

#[test]
fn a_fault_of_the_environment_is_exit_4() {
    let taken = echo_server("127.0.0.1:0");
    let closed = free_address();
    let unreachable =
        Cluster::shared().write_kubeconfig(&format!("server: 'https://{closed}'"), "");
    brownout(&format!("serve --control {taken}")).run().exits(4, "in use");
    brownout(&format!(
        "serve --control 127.0.0.1:0 --target name=t,upstream={closed},listen={taken}"
    ))
    .run()
    .exits(4, "the target `t` cannot listen");
    brownout(&format!("run apiserver-slow --kubeconfig {unreachable} -- true"))
        .run()
        .exits(4, "cannot reach the cluster");
    brownout(&format!("ctl --control {closed} status")).run().exits(4, "start `brownout serve`");
    brownout("run - --journal /dev/full -- true")
        .feed("expect: [succeeds]")
        .exits(4, "cannot write the journal");
    brownout("run apiserver-slow --local-cluster -- /bin/true")
        .env("PATH", "/nonexistent")
        .env_remove("KUBEBUILDER_ASSETS")
        .run()
        .exits(4, "needs `etcd`");
}

#[test]
fn the_schema_takes_what_brownout_takes() {
    let folder = Folder::new();
    let schema = folder.write("schema.json", brownout("profiles schema").run().ok());
    let listed = brownout("profiles list").run().ok();
    let built_ins = listed.lines().skip(1).take_while(|row| !row.is_empty()).map(|row| {
        brownout(&format!("profiles show {}", row.split(' ').next().unwrap())).run().ok()
    });
    let manual = std::fs::read_to_string(repository().join("docs/profiles.md")).unwrap();
    let examples = manual
        .split("```yaml\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap().to_owned());
    let profiles: Vec<_> = built_ins.chain(examples).collect();
    assert!(profiles.len() >= 25);
    let filled = |it: &String| it.replace("YOUR-GROUP", "apps").replace("YOUR-RESOURCE", "pods");
    let profiles: Vec<_> = profiles.iter().map(filled).collect();
    for profile in &profiles {
        brownout("profiles check -").feed(profile).ok();
    }
    let wrong =
        ["inject: refuze", "inject: latency", "inject: reset, for: 15", "inject: reset, mach: {}"];
    let script = "import json, sys, jsonschema, yaml
schema = json.load(open(sys.argv[1]))
validator = jsonschema.validators.validator_for(schema)
validator.check_schema(schema)
right, wrong = json.load(sys.stdin)
for text in right: validator(schema).validate(yaml.safe_load(text))
for text in wrong: assert not validator(schema).is_valid(yaml.safe_load(text)), text";
    let texts = serde_json::json!([profiles, wrong.map(|keys| rule("t", keys))]);
    words("python3 -c").args([script, &schema]).feed(texts.to_string()).ok();
}
