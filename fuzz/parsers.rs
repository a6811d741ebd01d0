//! Runs the check that the variable CHECK names.

#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let wanted = std::env::var("CHECK").unwrap_or_default();
    let found = brownout_fuzz_checks::CHECKS.into_iter().find(|(name, _)| *name == wanted);
    found.expect("set CHECK to the name of a folder in tests/fuzz/inputs").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input));
