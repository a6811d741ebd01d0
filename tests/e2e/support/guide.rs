//! Follows a page of the manual, as a reader would.

use std::path::Path;
use std::process::Command;

use super::{BROWNOUT, Folder, Ran, Run, assert_has, command, repository};

/// A shell that has Brownout and the example operators on its `PATH`. `wrapper` starts it.
pub fn reader_in(folder: &Folder, wrapper: &[&str], script: &str) -> Command {
    let installed = Path::new(BROWNOUT).parent().unwrap();
    let mut shell = command("env");
    shell.arg("CGO_ENABLED=0").args(wrapper);
    shell.args(["bash", "-ec", &format!("PATH=$0:$0/examples:$PATH\n{script}")]).arg(installed);
    shell.current_dir(folder.path(""));
    shell
}

/// Runs each `sh` block, which must print the lines of the `text` blocks after it. Returns the runs
/// whose output the page shows.
pub fn follow(page: &str, folder: &Folder, wrapper: &[&str]) -> Vec<Ran> {
    let page = std::fs::read_to_string(repository().join(page)).unwrap();
    let (mut shown, mut last) = (Vec::new(), None);
    for (language, block) in code_blocks(&page) {
        if language == "sh" {
            let code = block.split_once("# exits ").map_or(0, |(_, it)| it[..1].parse().unwrap());
            last = Some(reader_in(folder, wrapper, block).run().exits(code, ""));
        } else if language == "text" {
            let ran = last.take().expect("an output follows its command");
            assert_shows(&ran, block);
            shown.push(ran);
        }
    }
    shown
}

/// Each block's language and text.
pub fn code_blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// Times, seeds and counts differ from run to run, and the manual cuts a long line short.
pub fn assert_shows(ran: &Ran, output: &str) {
    let steady = |text: &str| {
        text.replace(|c: char| c.is_ascii_digit() || c == ' ', "").replace("objects", "object")
    };
    let printed = steady(&format!("{}{}", ran.stdout, ran.stderr));
    for line in output.lines() {
        assert_has(&printed, steady(line).trim_end_matches('…'));
    }
}
