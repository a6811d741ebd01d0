//! Runs with no faults, by which a failure is told from what the subject does anyway.

use std::time::Duration;

use brownout_base::{Error, printable};
use brownout_cluster::LocalCluster;
use brownout_journal::{Event, RunId};
use brownout_profiles::LoadedProfile;
use brownout_report::RunReport;
use brownout_server::Arming;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::conductor::{self, Purpose};
use crate::stage::Stage;
use crate::subject::{Sign, Subject};
use crate::work::{Habits, Rehearsal, Rehearsed};

/// The subject gets half as long again as it lived under the faults, and this much more.
const MARGIN: Duration = Duration::from_secs(3);

/// It lasts until the rehearsal is over or the subject is gone.
const REHEARSAL: &str = "{version: 1, name: rehearsal, settle: 1h, expect: [survives]}";
const LAST_WORDS: usize = 40;
const LINES_SHOWN: usize = 12;

/// Before the faults: whether the subject can work, and what new work it acts on.
pub(crate) async fn rehearse(
    stage: &Stage,
    cluster: &mut Option<LocalCluster>,
    rehearsal: Rehearsal<'_>,
) -> Result<Rehearsed, Error> {
    let ignores = |reason: &str| Ok(Rehearsed::Fit(Habits::Ignores(reason.into())));
    if !stage.renew(cluster).await? {
        return ignores("the run was stopped");
    }
    stage.narration.note("trying the subject with no faults first");
    let profile = LoadedProfile::read("rehearsal", REHEARSAL.as_bytes(), &Default::default())?;
    let cursor = stage.server.engine().cursor();
    let mut rehearsed = None;
    let arming = Arming { is_control: true, ..Arming::default() };
    let purpose = Purpose::Rehearsal(rehearsal, &mut rehearsed);
    let run = conductor::conduct(stage, &profile, None, arming, purpose, cluster.as_mut()).await?;
    let report = stage.judge(run, RunReport::of)?;
    let reason = match rehearsed {
        _ if report.subject_broken => report.summary,
        Some(Rehearsed::Unfit(reason)) => reason,
        Some(fit) => return Ok(fit),
        None => return ignores("with no faults, it ended before it had acted on any"),
    };
    let entries = stage.server.journal().read(cursor, usize::MAX).1;
    let lines =
        entries.iter().take_while(|entry| !matches!(entry.record.event, Event::Ended { .. }));
    let lines: Vec<_> = lines
        .filter(|entry| {
            matches!(entry.record.event, Event::SubjectOutput { .. }) && !stage.spec.quiet
        })
        .collect();
    for entry in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
        stage.narration.note(console::style(printable(&entry.summary())).for_stderr().dim());
    }
    Ok(Rehearsed::Unfit(reason))
}

/// After an early death: the subject once more, to learn whether it was the faults that killed it.
pub(crate) async fn run(
    stage: &Stage,
    cluster: Option<&LocalCluster>,
    run: RunId,
    lifetime: Duration,
) -> Result<(), Error> {
    let server = &stage.server;
    let (signs, mut seen) = watch::channel((None, Vec::new()));
    let report = move |sign| match sign {
        Sign::Line(line) if line.trim().is_empty() => {}
        Sign::Line(line) => signs.send_modify(|(_, lines)| {
            lines.push(line);
            lines.drain(..lines.len().saturating_sub(LAST_WORDS));
        }),
        Sign::Unhealthy(_) => {}
        Sign::Exit(exit) => signs.send_modify(|(seen, _)| *seen = Some(exit)),
    };
    let launch = stage.launch(cluster).await?;
    let subject = Subject::start(&launch, server.clone(), report).await?;
    let exit = timeout(lifetime + lifetime / 2 + MARGIN, seen.wait_for(|(exit, _)| exit.is_some()));
    if stage.stop.run_until_cancelled(exit).await.is_some() {
        let (exit, last_words) = seen.borrow().clone();
        server.engine().record(Event::Control { run, exit, last_words });
    }
    subject.stop().await;
    Ok(())
}
