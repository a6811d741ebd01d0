//! The report formats, each read back by a parser of its own.

use crate::support::*;

const FORMATS: [&str; 4] = ["html", "xml", "md", "json"];

fn report_flags(folder: &Folder, stem: &str) -> String {
    FORMATS.map(|format| format!("--report {}.{format}", folder.path(stem))).join(" ")
}

fn web() -> String {
    format!(
        "--target name=web,protocol=http,upstream={}",
        http_origin(|_| "HTTP/1.1 204 No Content\r\n\r\n".into())
    )
}

#[test]
fn outside_text_stays_text_and_a_replay_gives_the_same_files() {
    let folder = Folder::new();
    let nameserver = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let profile = folder.write("profile.yaml", "name: '<blink>|*x*'\nfaults: [{target: web, inject: {status: {code: 503}}}, {target: dns, inject: nxdomain}]");
    let script = folder.write(
        "subject.sh",
        r#"
        for try in 1 2; do curl -sg --path-as-is "$1/%3Cblink%3E%1B%5B2J%FF]]>'&"; done
        dig @127.0.0.1 -p "${2#*:}" '<blink>\027\255.test' >/dev/null; sleep 1
        printf '</pre><blink>\033[2J\007\000\377\357\277\277 ]]> &amp;\n```\n# <blink>\n'; exit 1"#,
    );
    let flags = format!(
        "{} --target name=dns,protocol=dns,upstream={} --no-control",
        web(),
        nameserver.local_addr().unwrap()
    );
    let ran = brownout(&format!("run {profile} {flags} --journal {} {} -- sh {script} {{target:web}} {{target:dns}} --token hunter2", folder.path("journal"), report_flags(&folder, "live"))).run().exits(1, "</pre><blink>\\u{1b}[2J");
    brownout(&format!("report {} {}", folder.path("journal"), report_flags(&folder, "replay")))
        .run()
        .exits(1, "");
    for text in
        FORMATS.map(|format| folder.read(&format!("live.{format}"))).into_iter().chain([ran.text()])
    {
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n') && !text.contains("hunter2"),
            "{text}"
        );
    }
    for format in FORMATS {
        assert_eq!(
            folder.read(&format!("replay.{format}")),
            folder.read(&format!("live.{format}"))
        );
    }
    let parsed =
        words(&format!("python3 {} {}", subject_file("read_reports.py"), folder.path("live")))
            .run()
            .ok();
    for format in ["html", "xml", "md"] {
        assert_has(&parsed, &format!("{format}: no such element, and the text is there"));
    }
    assert_has(parsed, "junit: 2 tests, 1 failed, 0 errors");
}

#[test]
fn the_printed_command_repeats_the_run() {
    let folder = Folder::new();
    let profile = folder.write(
        "it's.yaml",
        "params: {chance: 1}\n".to_owned()
            + &rule("web", "inject: {status: {code: 500}}, probability: $chance"),
    );
    let first = judge(
        &profile,
        &format!("{} --job --set chance=0.5", web()),
        &[
            "sh",
            "-c",
            "for n in $(seq 30); do curl -so /dev/null -w '%{http_code}' {target:web}; done",
        ],
    );
    let codes = |text: String| {
        text.lines().find_map(|line| Some(line.split_once("| ")?.1.to_owned())).unwrap()
    };
    let command =
        first.report["runs"][0]["command"].as_str().unwrap().replacen("brownout", BROWNOUT, 1);
    assert_eq!(codes(words("sh -c").arg(command).run().stderr), codes(first.ran.stderr));
}

#[test]
fn the_terminal_draws_a_timeline() {
    let profile = rule("web", "inject: {status: {code: 500}}, trigger: {code: 204}, for: 1h");
    let drawn = judge(
        &profile,
        &web(),
        &["sh", "-c", "curl {target:web}; sleep 1; curl {target:web}; exit 1"],
    )
    .is("fail", "")
    .ran
    .stdout;
    let row = |name: &str| {
        drawn
            .lines()
            .find_map(|line| line.strip_prefix(&format!("  {name:7}  |")))
            .unwrap()
            .replace([' ', '|'], "")
    };
    assert_eq!(row("web"), ".x");
    assert!(row("fault").starts_with("===") && row("subject").ends_with("--E"), "{drawn}");
}

#[test]
fn a_journal_that_is_cut_off_is_inconclusive_wherever_the_cut_is() {
    let folder = Folder::new();
    ["a", "b"].iter().for_each(|name| {
        _ = folder.write(&format!("{name}.yaml"), rule("web", "inject: {status: {code: 500}}"))
    });
    let cut = |journal: &str, at: usize| {
        let ran = brownout(&format!(
            "report {} {}",
            folder.write("cut", &journal[..at]),
            report_flags(&folder, "cut")
        ))
        .run();
        assert!(
            ["html", "xml", "md"]
                .iter()
                .all(|format| folder.read(&format!("cut.{format}")).contains("INCONCLUSIVE"))
        );
        ran
    };
    let passed = judge(&folder.path(""), &format!("{} --job", web()), &["curl", "{target:web}"])
        .is("pass", "")
        .journal;
    cut(&passed, passed.rfind("\"armed\"").unwrap()).exits(3, "Not every profile");
    let failed = judge(
        &folder.path("a.yaml"),
        &format!("{} --job", web()),
        &["curl", "--fail", "{target:web}"],
    )
    .is("fail", "")
    .journal;
    cut(&failed, failed.find("\"ended\"").unwrap())
        .exits(3, "until then, succeeds: the subject exited with code 22");
}

#[test]
fn a_page_of_a_hundred_thousand_requests_stays_small() {
    let folder = Folder::new();
    let journal = judge(
        &rule("web", "inject: {status: {code: 500}}"),
        &format!("{} --job", web()),
        &["curl", "{target:web}"],
    )
    .journal;
    let mut records: Vec<serde_json::Value> =
        journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let at = records.iter().position(|record| record["kind"] == "request").unwrap();
    let exchange: Vec<_> =
        records[at..].iter().filter(|record| record["id"] == records[at]["id"]).cloned().collect();
    records.splice(at..at, exchange.iter().cycle().take(exchange.len() * 100_000).cloned());
    for (seq, record) in records.iter_mut().enumerate().skip(1) {
        record["seq"] = seq.into();
        record["micros"] = (seq * 100).into();
    }
    let journal = folder
        .write("journal", records.iter().map(|record| format!("{record}\n")).collect::<String>());
    brownout(&format!("report {journal} --report {}", folder.path("page.html"))).run().ok();
    let page = folder.read("page.html");
    assert_has(&page, "injected failures: 100001");
    assert!(page.len() < 1 << 20);
}
