//! What Brownout writes holds no secret, replaces no input, and is never lost in silence.

use crate::support::*;

#[test]
fn secret_params_and_printed_headers_are_masked_everywhere() {
    let folder = Folder::new();
    let profile = "params: {api_token: ''}\nsteps: [{run: 'echo using $api_token; exit 1'}]\nexpect: [survives]";
    let profile = folder.write("profile.yaml", profile);
    let outputs = ["journal", "report.json", "report.html", "report.xml", "report.md"];
    let mut run =
        brownout(&format!("run {profile} --set api_token=hunter2-first --journal journal"));
    run.args(outputs[1..].iter().flat_map(|name| ["--report", name])).current_dir(folder.path(""));
    let step = run.args(["--", "sleep", "60"]).run().exits(3, "using [redacted]").text();
    let header = r#"echo 'http.Header{"Authorization":[]string{"Bearer hunter2-second"}}'"#;
    let script = folder.write("script", header);
    let printed = judge("expect: [succeeds]", "--job", &["sh", &script]).is("pass", "http.Header{");
    for text in outputs.map(|name| folder.read(name)).into_iter().chain([
        step,
        printed.ran.text(),
        printed.journal,
    ]) {
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[test]
fn an_output_never_replaces_an_input_or_another_output() {
    let folder = Folder::new();
    let text = r#"{"expect": ["succeeds"]}"#;
    folder.write("profile.json", text);
    std::os::unix::fs::symlink("profile.json", folder.path("link")).unwrap();
    for (arguments, said) in [
        ("run profile.json --journal ./profile.json -- true", "a file that this command reads"),
        ("run . --journal link -- true", "a file that this command reads"),
        ("run profile.json --report profile.json -- true", "a file that this command reads"),
        (
            "run profile.json --journal out.json --report out.json -- true",
            "--journal writes it too",
        ),
        (
            "serve --profile profile.json --journal profile.json --for 1s",
            "a file that this command reads",
        ),
        ("report profile.json --report profile.json", "a file that this command reads"),
    ] {
        brownout(arguments).current_dir(folder.path("")).run().exits(2, said);
    }
    assert_eq!(folder.read("profile.json"), text);
}

#[test]
fn output_that_is_lost_is_said_and_costs_no_other() {
    let folder = Folder::new();
    let profile = folder.write("profile.yaml", "expect: [succeeds]");
    std::fs::create_dir(folder.path("gone")).unwrap();
    let run = format!("run {profile} --job --report gone/a.json --report b.json -- rmdir gone");
    brownout(&run).current_dir(folder.path("")).run().exits(4, "cannot write gone/a.json");
    assert_has(folder.read("b.json"), r#""verdict": "pass""#);
    for arguments in [&format!("run {profile} --job -- true"), "profiles list"] {
        words("sh -c")
            .arg(format!("{BROWNOUT} {arguments} >/dev/full"))
            .run()
            .exits(4, "cannot write the output");
    }
}

#[test]
fn a_full_temporary_folder_is_named() {
    in_host(|| {
        sh("mkdir /run/small; mount -t tmpfs -o size=1m none /run/small");
        let mut run = brownout("run apiserver-slow --local-cluster -- true");
        run.env("TMPDIR", "/run/small").run().exits(4, "the temporary folder is full");
    });
}
