//! The commands of the README, the tutorial and the guides. Those that need a kubebuilder project
//! are followed in `shipped`.

use crate::support::*;

fn page(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

#[test]
fn the_readme_shows_real_output_and_only_commands_that_are_run() {
    // CI runs the two scripts, and the tests follow the two pages.
    let elsewhere = [".ci/run", "docs/operators.md", "docs/tutorial.md"].map(page).concat();
    for (language, block) in code_blocks(&page("README.md")) {
        if let Some((line, output)) = block.strip_prefix("$ ").and_then(|it| it.split_once('\n')) {
            assert_shows(&reader_in(&Folder::new(), &[], line).run().exits(1, "FAIL"), output);
            continue;
        }
        assert_eq!(language, "sh");
        for line in block.lines() {
            assert_has(&elsewhere, &format!("\n{}", line.split('#').next().unwrap().trim()));
        }
    }
}

#[test]
fn the_guide_to_services_leads_from_a_failed_dial_to_a_finding() {
    assert_eq!(follow("docs/services.md", &Folder::new(), &[]).len(), 2);
}

#[test]
fn the_tutorial_leads_to_a_finding_and_its_fix_and_the_guides_go_on_from_there() {
    let folder = Folder::new();
    for (guide, outputs) in [("tutorial", 4), ("explore", 2), ("write-a-profile", 1), ("ci", 1)] {
        assert_eq!(follow(&format!("docs/{guide}.md"), &folder, &[]).len(), outputs, "{guide}");
    }

    let fails = folder.write("fails.yaml", "expect: [succeeds: {within: 1s}]");
    reader_in(&folder, &[], "\"$GITHUB_ACTION_PATH/scripts/action\"")
        .env("GITHUB_ACTION_PATH", repository())
        .env("GITHUB_STEP_SUMMARY", folder.path("summary"))
        .env("RUNNER_TEMP", folder.path(""))
        .env("PROFILES", fails)
        .run()
        .exits(1, "FAIL");
    assert_has(folder.read("summary"), "succeeds");
}
