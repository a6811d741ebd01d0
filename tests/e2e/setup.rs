//! `brownout setup`, from a mirror that has the real programs.

use crate::support::*;

#[test]
fn setup_fills_the_cache_whole_or_not_at_all() {
    let mirror = Folder::new();
    let home = Folder::new();
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let programs = format!("v1.34.3/bin/linux/{architecture}");
    let etcd = format!("etcd-v3.7.4-linux-{architecture}");
    let fill = format!(
        "mkdir -p {programs} v3.7.4/{etcd}; echo v1.34.3 >stable-1.34.txt
         for name in kube-apiserver kube-controller-manager kubectl; do
           ln -s $(command -v $name) {programs}; sha256sum <{programs}/$name >{programs}/$name.sha256
         done
         cd v3.7.4; cp $(command -v etcd-current) {etcd}/etcd; tar -c {etcd} | gzip -1 >{etcd}.tar.gz; sha256sum *.gz >SHA256SUMS"
    );
    words("sh -ec").arg(fill).current_dir(mirror.path("")).run().ok();
    let address = free_address();
    let serve = format!(
        "python3 -u -m http.server --bind 127.0.0.1 --directory {} {}",
        mirror.path(""),
        address.port()
    );
    let mut server = words(&serve).start();
    server.expect("Serving HTTP");
    let as_new_user = |arguments: &str| {
        let mut command = brownout(arguments);
        command
            .env("PATH", "")
            .env("HOME", home.path(""))
            .env_remove("XDG_CACHE_HOME")
            .env_remove("KUBEBUILDER_ASSETS");
        command.envs(
            ["KUBERNETES", "ETCD"]
                .map(|name| (format!("BROWNOUT_{name}_MIRROR"), format!("http://{address}"))),
        );
        command.run()
    };
    let cached = || words(&format!("ls {}", home.path(".cache/brownout"))).run().ok();
    let profile = home.write("job.yaml", "expect: [succeeds]");
    let run = format!(
        "run {profile} --job --local-cluster -- {} version",
        home.path(".cache/brownout/current/bin/kubectl")
    );

    as_new_user(&format!("run {profile} --local-cluster -- /bin/true"))
        .exits(4, "run `brownout setup`");
    as_new_user("setup 2").exits(2, "write it like 1.34");
    as_new_user("setup 1.33.0").exits(4, "404");
    let sum = format!("{programs}/kube-controller-manager.sha256");
    let published = mirror.read(&sum);
    mirror.write(&sum, "0".repeat(64));
    as_new_user("setup 1.34").exits(4, "does not have its published checksum");
    assert_eq!(cached(), "lock\n");

    mirror.write(&sum, published);
    as_new_user("setup 1.34").exits(0, "kubernetes-1.34/bin");
    assert_eq!(cached(), "current\nkubernetes-1.34\nlock\n");
    let ran = as_new_user(&run).exits(0, "Server Version: v1.34");
    ran.exits(0, "The cluster ran etcd 3.7.4, kube-apiserver 1.34.3 (WatchList=true).");

    // A cache with an outdated etcd is filled again.
    let cached_etcd = ".cache/brownout/current/bin/etcd";
    // The run's etcd has been killed, but its file is busy until it is gone.
    std::fs::remove_file(home.path(cached_etcd)).unwrap();
    let outdated = home.write(cached_etcd, "#!/bin/sh\necho etcd Version: 3.4.16");
    words("chmod +x").arg(outdated).run().ok();
    as_new_user("setup 1.34").exits(0, "kubernetes-1.34/bin");
    words(&format!("{} --version", home.path(cached_etcd))).run().exits(0, "3.7.4");
    drop(server);
    as_new_user("setup 1.34").exits(0, "kubernetes-1.34/bin");
}

/// `brownout`, `sysctl` and `sudo` only note how they were called.
#[test]
fn the_action_completes_the_cluster_and_lifts_the_restriction_only_on_githubs_runners() {
    let folder = Folder::new();
    let calls = |runner: &str, assets: &str| {
        folder.write("calls", "");
        for (name, more) in [("brownout", ""), ("sudo", ""), ("sysctl", "echo 1; exit;")] {
            let note = format!("echo {name} $1 $4 ${{KUBEBUILDER_ASSETS:+assets}} >>calls");
            words("chmod +x")
                .arg(folder.write(name, format!("#!/bin/sh\n{more} {note}")))
                .run()
                .ok();
        }
        let mut action = command(repository().join("scripts/action"));
        action
            .current_dir(folder.path(""))
            .env("PATH", format!("{}:/usr/bin:/bin", folder.path("")));
        action.envs([
            ("RUNNER_ENVIRONMENT", runner),
            ("KUBEBUILDER_ASSETS", assets),
            ("PROFILES", "a b c"),
        ]);
        action.envs([("RUNNER_TEMP", "."), ("GITHUB_STEP_SUMMARY", "summary")]);
        action.run().ok() + &folder.read("calls")
    };
    let lifted = "sudo -n kernel.apparmor_restrict_unprivileged_userns";
    assert_eq!(
        calls("github-hosted", "envtest"),
        format!("brownout setup\n{lifted}=0\nbrownout run c\n{lifted}=1\n")
    );
    let said = calls("self-hosted", tool_folders()[2].to_str().unwrap());
    assert!(
        said.starts_with("::warning::") && said.ends_with("to 0.\nbrownout run c assets\n"),
        "{said}"
    );
}
