//! Every command line that a release accepted is still accepted.

#[test]
fn every_released_command_line_is_parsed() {
    use clap::Parser;
    use clap::error::ErrorKind;

    // A value follows `=`, so one that its flag no longer takes cannot pass for an argument.
    for line in COMMAND_LINES.lines() {
        if let Err(error) = crate::args::Cli::try_parse_from(line.split(' ')) {
            assert_eq!(error.kind(), ErrorKind::DisplayVersion, "`{line}`: {error}");
        }
    }
}

#[test]
fn those_lines_have_every_flag_of_the_first_release() {
    for row in FIRST_FLAGS.lines() {
        let (command, flags) = row.split_once(':').unwrap();
        // It was hidden, and no file that a release wrote calls it.
        if command == "brownout state record" {
            continue;
        }
        for flag in flags.split_whitespace() {
            let start = format!("{command} {flag}");
            let mut rests = COMMAND_LINES.lines().filter_map(|line| line.strip_prefix(&start));
            let is_tried = rests.any(|rest| rest.is_empty() || rest.starts_with([' ', '=']));
            assert!(is_tried, "no line tries `{start}`");
        }
    }
}

const COMMAND_LINES: &str = include_str!("../../../tests/compat/8110dfe/command-lines.txt");
const FIRST_FLAGS: &str = include_str!("../../../tests/compat/v1/flags.txt");
