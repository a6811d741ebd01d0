//! The commands of the tutorial and the guides, as a reader would paste them.

use std::path::Path;
use std::process::Command;

use crate::support::*;

fn reader_in(folder: &Folder, script: &str) -> Command {
    let installed = Path::new(BROWNOUT).parent().unwrap();
    let mut shell = command("bash");
    shell.args(["-ec", &format!("PATH=$0:$PATH\n{script}")]).arg(installed);
    shell.current_dir(folder.path(""));
    shell
}

/// Runs the page's commands, compares what they print, and says how many outputs it has.
fn follow(page: &str, folder: &Folder) -> usize {
    let page = std::fs::read_to_string(repository().join(page)).unwrap();
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let mut printed = String::new();
    let mut verdicts = 0;
    for (language, block) in blocks {
        if language == "sh" {
            let code = if block.contains("# exits 1") { 1 } else { 0 };
            printed = reader_in(folder, block).run().exits(code, "").stdout;
        } else if language == "text" {
            // Times, seeds and counts differ from run to run, and a long line is cut short.
            let steady = |line: &str| line.replace(|c: char| c.is_ascii_digit() || c == ' ', "");
            for line in block.lines() {
                assert_has(steady(&printed), steady(line).trim_end_matches('…'));
            }
            verdicts += 1;
        }
    }
    verdicts
}

#[test]
fn the_guide_to_services_leads_from_a_failed_dial_to_a_finding() {
    assert_eq!(follow("docs/services.md", &Folder::new()), 2);
}

#[test]
fn the_tutorial_leads_from_a_fail_to_a_pass_a_finding_and_a_job_summary() {
    let folder = Folder::new();
    assert_eq!(follow("docs/tutorial.md", &folder), 3);

    let fails = folder.write("fails.yaml", "expect: [succeeds: {within: 1s}]");
    reader_in(&folder, "\"$GITHUB_ACTION_PATH/scripts/action\"")
        .env("GITHUB_ACTION_PATH", repository())
        .env("GITHUB_STEP_SUMMARY", folder.path("summary"))
        .env("RUNNER_TEMP", folder.path(""))
        .env("PROFILES", fails)
        .run()
        .exits(1, "FAIL");
    assert_has(folder.read("summary"), "succeeds");
}
