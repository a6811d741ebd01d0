//! The clean runs: one to see what the subject touches, and two to record what it leaves behind.

use std::collections::BTreeSet;
use std::path::Path;

use brownout_engine::verdict::{Verdict, count, shell_words};
use brownout_profiles::Profile;
use brownout_server::Error;
use serde_json::{Value, json};

use super::calls::{self, Known};
use super::cases::{self, Case};
use super::runner::Runner;
use crate::state::{EndState, Recording};
use brownout_host::files;
use brownout_host::process::Scratch;
use brownout_report::terminal;

pub(super) struct Lessons {
    pub cases: Vec<Case>,
    pub has_end_state: bool,
    /// How long a clean run takes to finish its work.
    pub busy_seconds: f64,
}

pub(super) async fn learn(
    runner: &Runner<'_>,
    base: &Profile,
    end_state: &Path,
) -> Result<Lessons, Error> {
    let (args, quiet) = (runner.args, base.settle());
    terminal::note("learning the subject's calls, with no faults");
    let mut calls = clean_run(runner, base, None).await?;
    if calls.is_empty() {
        return Err(Error::environment(
            "in the clean run, no call of the subject's got through Brownout",
            "check that it uses KUBECONFIG, {kubeconfig} or {target:NAME}; a longer `settle` in --profile gives it more time",
        ));
    }
    let compares = args.setting.local_cluster || args.reset.is_some();
    let collections = |flag: &str, wanted: &dyn Fn(&Known) -> bool| -> BTreeSet<_> {
        calls
            .iter()
            .filter(|call| wanted(call))
            .filter_map(|call| Some(format!("--{flag}={}", call.collection.as_ref()?)))
            .collect()
    };
    // A review is created, but is never stored.
    let is_stored = |call: &Known| {
        !call.matcher["resource"].as_str().is_some_and(|resource| resource.ends_with("reviews"))
    };
    let written = collections("written", &|call| compares && call.is_write() && is_stored(call));
    let read = collections("read", &|call| matches!(call.verb.as_str(), "get" | "list" | "watch"));
    let (has_end_state, flags) =
        (!written.is_empty(), Vec::from_iter(written.into_iter().chain(read)));

    let folder = Scratch::new()?;
    let record = async |name: &str| {
        let file = folder.path().join(name);
        let words = [
            &[
                "state".into(),
                "record".into(),
                file.display().to_string(),
                format!("--quiet={}ms", quiet.as_millis()),
            ],
            &flags[..],
        ]
        .concat();
        let recorder = json!({"converges": {"name": "recorded", "command": format!("\"$BROWNOUT_BIN\" {}", shell_words(&words)), "within": format!("{}s", quiet.as_secs() * 5 + 60)}});
        let calls = clean_run(runner, base, (!flags.is_empty()).then_some(recorder)).await?;
        Ok::<_, Error>((
            calls,
            if flags.is_empty() {
                Recording::default()
            } else {
                files::read_stored(&file, "a recording")?
            },
        ))
    };
    terminal::note(format!(
        "found {}; running it twice more, to see what varies",
        count(calls.len(), "call", "calls")
    ));
    let (first, second) = match args.jobs() {
        1 => (record("first").await?, record("second").await?),
        _ => tokio::try_join!(record("first"), record("second"))?,
    };
    calls.retain(|call| {
        [&first.0, &second.0]
            .iter()
            .all(|again| again.iter().any(|other| other.label == call.label))
    });
    if has_end_state {
        files::write_stored(
            end_state,
            &EndState::common_to(&first.1.snapshot, &second.1.snapshot),
        )?;
    }
    let cases = cases::all(&calls, &first.1.optional_fields, &args.faults);
    if cases.is_empty() {
        return Err(Error::invalid(
            "none of the faults suits a call of the subject's",
            "widen --faults, or give the subject work with --apply or `steps`",
        ));
    }
    Ok(Lessons {
        cases,
        has_end_state,
        busy_seconds: first.1.busy_seconds.max(second.1.busy_seconds),
    })
}

/// The recorder waits for quiet by itself, in place of `settle`.
async fn clean_run(
    runner: &Runner<'_>,
    base: &Profile,
    recorder: Option<Value>,
) -> Result<Vec<Known>, Error> {
    let mut profile = json!(base);
    // With no fault, only these can be decided.
    let decidable = base
        .expectations(false)
        .into_iter()
        .filter(|e| ["survives", "succeeds", "noPanic", "converges", "never"].contains(&e.kind()));
    let expectations: Vec<_> = decidable.map(|e| json!(e)).chain(recorder.clone()).collect();
    (profile["name"], profile["expect"]) = (
        "clean-run".into(),
        if expectations.is_empty() { json!(["survives"]) } else { expectations.into() },
    );
    if recorder.is_some() {
        profile["settle"] = "0s".into();
    }
    let ran = runner.run(&profile, None).await?;
    if ran.report.verdict != Verdict::Pass {
        terminal::note(ran.report.to_text(|_, word| word));
        return Err(Error::environment(
            format!("the clean run did not pass: {}", ran.report.summary),
            "make the subject work with no faults first",
        ));
    }
    calls::read(&ran.folder.path().join("journal"))
}
