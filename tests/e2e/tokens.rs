//! `expireToken`, and the copy of a kubeconfig's `tokenFile` that it renews.

use std::fs::read_to_string;

use serde_json::Value;

use crate::support::*;

#[test]
fn an_expired_token_gets_401_and_the_one_in_its_file_works() {
    let cluster = Cluster::shared();
    let folder = Folder::new();
    let original = folder.write("token", Cluster::ADMIN_TOKEN);
    let proxied =
        cluster.proxied_as(&cluster.write_kubeconfig("", &format!("tokenFile: {original}")));
    let written: Value = serde_json::from_str(&proxied.folder.read("kubeconfig")).unwrap();
    let current =
        || read_to_string(written["users"][0]["user"]["tokenFile"].as_str().unwrap()).unwrap();
    let get = |token: &str| proxied.curl(token, "/api/v1/namespaces/default").run().ok();
    let unauthorized = cluster.curl("wrong", "/api/v1/namespaces/default").run().ok();

    let mut tokens = vec![current()];
    for _ in 0..2 {
        let token = current();
        let mut watches = ["--http1.1", "--http2"].map(|version| {
            let mut watch =
                proxied.curl(&token, "/api/v1/namespaces?watch=1").args(["-N", version]).start();
            watch.expect("ADDED");
            watch
        });
        proxied.serve.apply(&rule("apiserver", "inject: expireToken, times: 1"));
        watches.iter_mut().for_each(|watch| _ = watch.finish().ok());
        tokens.iter().for_each(|token| assert_eq!(get(token), unauthorized));
        assert_has(get(&current()), "\"kind\":\"Namespace\"");
        assert_has(get(Cluster::LOW_TOKEN), "User \\\"low\\\" cannot get");
        tokens.push(current());
    }
    assert_eq!(proxied.kubectl("auth whoami -o jsonpath={..username}").run().ok(), "token-admin");
    assert_eq!(folder.read("token"), Cluster::ADMIN_TOKEN);
    assert!(tokens.iter().all(|token| !proxied.folder.read("journal").contains(token)));

    proxied.serve.clear();
    tokens.iter().for_each(|token| assert_has(get(token), "\"kind\":\"Namespace\""));
    folder.write("token", Cluster::LOW_TOKEN);
    until("the copy follows a real rotation", || current() == Cluster::LOW_TOKEN);
}

#[test]
fn without_a_token_file_the_run_says_so() {
    let flags = format!("--kubeconfig {} --job", Cluster::shared().kubeconfig);
    judge(
        &(rule("apiserver", "inject: expireToken, times: 1") + "\nexpect: succeeds"),
        &flags,
        &["kubectl", "version"],
    )
    .is("inconclusive", "`expireToken` has no token file to renew");
}
