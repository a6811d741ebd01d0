//! From a kubeconfig to a plan, and to the kubeconfigs that are handed on. No server is dialed.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_base::Blame;
use brownout_proxy::tls::Authority;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::TargetPlan;

const SERVER: &str = "server: 'https://127.0.0.1:1', certificate-authority: ca.crt";

/// A folder with ca.crt, and a certificate and a key for each of `admin` and `other`.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(TempDir::new().unwrap());
        let authority = Authority::new("test authority").unwrap();
        home.write("ca.crt", &authority.certificate_pem());
        for name in ["admin", "other"] {
            let pair = authority.issue_client(name, None).unwrap();
            home.write(&format!("{name}.crt"), &pair.certificate);
            home.write(&format!("{name}.key"), &pair.key);
        }
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn kubeconfig(&self, cluster: &str, user: &str) -> Result<Kubeconfig, Error> {
        Kubeconfig::read(self.write("config", &text(cluster, user)).as_os_str())
    }

    async fn plan(&self, cluster: &str, user: &str) -> Result<TargetPlan, Error> {
        self.kubeconfig(cluster, user)?.plan("apiserver", None, None).await
    }
}

/// Its user is on line 4.
fn text(cluster: &str, user: &str) -> String {
    format!(
        "current-context: x
contexts: [{{name: x, context: {{cluster: c, user: u, namespace: team}}}}]
clusters: [{{name: c, cluster: {{{cluster}}}}}, {{name: production, cluster: {{server: a}}}}]
users: [{{name: u, user: {{{user}}}}}]"
    )
}

/// What the clients get, with Brownout on port 7.
fn handed_out(plan: &mut TargetPlan) -> Value {
    let write = plan.client.take().unwrap();
    serde_json::from_str(&write(([127, 0, 0, 1], 7).into(), None)).unwrap()
}

#[tokio::test]
async fn clients_get_one_context_that_leads_to_brownout() {
    let cluster = "server: 'http://api.test/k8s/one/', disable-compression: true";
    let mut plan = Home::new().plan(cluster, "token: abc, as: someone").await.unwrap();
    assert_eq!(plan.shape().upstreams[0].to_string(), "api.test:80");
    assert_eq!(plan.route().unwrap().authority, "api.test");
    let cluster = json!({"server": "http://127.0.0.1:7/k8s/one", "disable-compression": true});
    assert_eq!(
        handed_out(&mut plan),
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": "abc", "as": "someone"}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u", "namespace": "team"}}],
            "current-context": "x",
        })
    );
}

#[tokio::test]
async fn a_client_certificate_stays_with_brownout() {
    let home = Home::new();
    let user = "client-certificate: admin.crt, client-key: admin.key";
    let mut plan = home.plan(SERVER, user).await.unwrap();
    let config = handed_out(&mut plan);
    assert_eq!(config["clusters"][0]["cluster"]["server"], "https://127.0.0.1:7");
    let user = config["users"][0]["user"].as_object().unwrap();
    assert!(user.keys().eq(["client-certificate-data", "client-key-data"]), "{user:?}");
    let real_key = BASE64_STANDARD.encode(home.read("admin.key"));
    let own_key = user["client-key-data"].as_str().unwrap().to_owned();
    assert_ne!(own_key, real_key);
    assert!(plan.secrets.contains(&real_key) && plan.secrets.contains(&own_key));
}

#[tokio::test]
async fn a_plugin_is_left_to_the_clients_only_if_it_gives_a_token() {
    let home = Home::new();
    let certificate = json!({"clientCertificateData": home.read("other.crt"), "clientKeyData": home.read("other.key")});
    for (status, is_left) in [(json!({"token": "abc"}), true), (certificate, false)] {
        let answer = home.write("answer", &json!({"status": status}).to_string());
        let user = format!("exec: {{command: cat, args: ['{}']}}", answer.display());
        let mut plan = home.plan(SERVER, &user).await.unwrap();
        assert_eq!(handed_out(&mut plan)["users"][0]["user"].get("exec").is_some(), is_left);
        assert_eq!(plan.renewal.is_none(), is_left);
    }
}

#[tokio::test]
async fn no_plugin_runs_for_a_user_who_has_a_credential() {
    let user = "token: abc, exec: {command: no-such-plugin}";
    let mut plan = Home::new().plan(SERVER, user).await.unwrap();
    assert_eq!(handed_out(&mut plan)["users"][0]["user"], json!({"token": "abc"}));
}

#[tokio::test]
async fn a_remote_caller_can_name_no_file_and_no_program() {
    let plaintext = "server: 'http://127.0.0.1:1'";
    for (cluster, user, key) in [
        (SERVER, "", "certificate-authority"),
        (plaintext, "client-certificate: admin.crt", "client-certificate"),
        (plaintext, "client-key: admin.key", "client-key"),
        (plaintext, "tokenFile: token", "tokenFile"),
        (plaintext, "exec: {command: 'true'}", "exec"),
    ] {
        let kubeconfig = Kubeconfig::from_bytes(text(cluster, user).as_bytes()).unwrap();
        let error = kubeconfig.plan("apiserver", None, None).await.err().unwrap().to_string();
        assert!(error.contains(&format!("`{key}` names a file or a program")), "{error}");
    }
}

#[tokio::test]
async fn an_error_has_advice_and_quotes_no_credential() {
    let home = Home::new();
    for (cluster, user, said) in [
        (SERVER, "token: SECRET, client-certificate-data: '!'", "config:4:"),
        (SERVER, "token: SECRET, token: SECRET", "is repeated"),
        (SERVER, "token: [SECRET", "not valid YAML"),
        (SERVER, "exec: SECRET", "expected a map"),
        (SERVER, "client-certificate: admin.crt, client-key: other.key", "does not belong"),
        (SERVER, "tokenFile: nope", "tokenFile: cannot read"),
        (SERVER, "exec: {command: no-such-plugin, installHint: get it}", "help: get it"),
        (SERVER, "exec: {command: echo, args: [SECRET]}", "printed no ExecCredential"),
        ("server: 'ftp://a'", "", "not an http or https URL"),
        ("server: a, proxy-url: 'socks5://127.0.0.1:1'", "", "through `proxy-url`"),
        (&format!("{SERVER}, tls-server-name: a b"), "", "`a b` is not a server name"),
    ] {
        let error = home.plan(cluster, user).await.err().unwrap();
        let text = error.to_string();
        assert_eq!(error.blame(), Blame::Invalid, "{text}");
        assert!(
            text.contains(said) && text.contains("help: ") && !text.contains("SECRET"),
            "{text}"
        );
    }
}

#[test]
fn of_several_files_the_first_to_name_something_counts() {
    let home = Home::new();
    let first = "contexts: [{name: low, context: {cluster: c, user: u}}]\nusers: [{name: u, user: {token: first}}]";
    let paths = [
        home.path("missing"),
        home.write("empty", ""),
        home.write("first", first),
        home.write("second", &text(SERVER, "token: second")),
    ];
    let merged = Kubeconfig::read(&std::env::join_paths(paths).unwrap()).unwrap();
    assert_eq!(merged.context_name(None).unwrap(), "x");
    assert_eq!(merged.context_name(Some("low")).unwrap(), "low");
    let narrowed: Value = serde_json::from_str(&merged.narrowed_to("x").unwrap()).unwrap();
    assert_eq!(narrowed["users"], json!([{"name": "u", "user": {"token": "first"}}]));
    let unknown = merged.context_name(Some("y")).unwrap_err().to_string();
    assert!(unknown.contains("there is no context named `y`"), "{unknown}");
}

#[test]
fn a_narrowed_kubeconfig_has_one_cluster_and_absolute_paths() {
    let home = Home::new();
    let kubeconfig =
        home.kubeconfig(SERVER, "tokenFile: token, exec: {command: bin/login}").unwrap();
    let narrowed: Value = serde_json::from_str(&kubeconfig.narrowed_to("x").unwrap()).unwrap();
    let cluster =
        json!({"server": "https://127.0.0.1:1", "certificate-authority": home.path("ca.crt")});
    assert_eq!(narrowed["clusters"], json!([{"name": "c", "cluster": cluster}]));
    let user = &narrowed["users"][0]["user"];
    assert_eq!(user["tokenFile"], json!(home.path("token")));
    assert_eq!(user["exec"]["command"], json!(home.path("bin/login")));
}
