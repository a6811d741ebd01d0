//! What `noPanic` takes for a crash.

use brownout_verdict::Verdict::{Fail, Pass};

use crate::rig::Rig;

const UNCAUGHT: &str = "Traceback (most recent call last):\n  File \"op.py\", line 9, in <module>\n    main()\nKeyError: 'spec'";
const HANDLED: &str = "Traceback (most recent call last):\n  File \"op.py\", line 3, in handle\n    get()\nKeyError: 'spec'";

fn judge(output: &str, exit: Option<i32>) -> Rig {
    let rig = Rig::new("expect: [noPanic]");
    rig.say(output);
    exit.inspect(|code| rig.exit(*code));
    rig
}

#[test]
fn crashes_are_found() {
    for (output, said) in [
        ("panic: runtime error: index out of range [1]", "Go panic"),
        ("fatal error: concurrent map writes\n\ngoroutine 7 [running]:", "concurrent map writes"),
        (r#"E0101 "Observed a panic" controller="widget""#, "recovered Go panic"),
        ("2026/01/01 http: panic serving 127.0.0.1:1: oops", "recovered Go panic"),
        ("thread 'main' panicked at src/main.rs:2:5:", "Rust panic"),
        ("thread 'tokio-runtime-worker' (4242) panicked at src/main.rs:2:5:", "Rust panic"),
        ("Exception in thread \"main\" java.lang.NullPointerException", "Java"),
        ("Exception in thread Thread-1 (work):", "Python"),
        ("Task exception was never retrieved", "Python"),
    ] {
        judge(output, None).ends_in(Fail, said);
    }
    judge(UNCAUGHT, Some(1)).ends_in(Fail, "KeyError: 'spec'");
    judge(&format!("[ERROR] giving up\n{UNCAUGHT}"), Some(1)).ends_in(Fail, "KeyError: 'spec'");
    judge(&format!("{HANDLED}\n\nDuring handling of the above exception, another exception occurred:\n\n{UNCAUGHT}"), Some(1)).ends_in(Fail, "Python");
}

#[test]
fn logged_and_handled_errors_are_not_crashes() {
    for output in [
        "fatal error: cannot reach the server",
        "level=info msg=\"do not panic: retrying\"",
        "F0101 leaderelection lost\ngoroutine 1 [running]:",
        "ERROR Reconcile failed\njava.io.IOException: refused\n\tat Op.run(Op.java:3)",
        HANDLED,
        &format!("ERROR:root:cannot connect\n{UNCAUGHT}"),
    ] {
        judge(output, Some(1)).ends_in(Pass, "no crash signature");
    }
    judge(UNCAUGHT, None).ends_in(Pass, "no crash signature");
}

#[test]
fn a_commands_launcher_is_not_where_python_crashed() {
    for (file, is_named) in [("op.py", true), ("/venv/bin/kopf", false)] {
        let mut rig = judge(&UNCAUGHT.replace("op.py", file), Some(1));
        let report = rig.ends_in(Fail, "KeyError: 'spec'");
        assert_eq!(report.expectations[0].detail.contains(file), is_named);
    }
}
