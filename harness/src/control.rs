//! The control run: the subject once more with no faults, to learn whether it was they that killed it.

use std::time::Duration;

use brownout_engine::{Event, RunId};
use brownout_host::process::Scratch;
use brownout_server::Error;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::stage::Stage;
use crate::subject::{Sign, Subject};

/// The subject gets half as long again as it lived under the faults, and this much more.
const MARGIN: Duration = Duration::from_secs(3);

pub(crate) async fn run(stage: &Stage, run: RunId, lifetime: Duration) -> Result<(), Error> {
    let server = &stage.server;
    let scratch = Scratch::new()?;
    let (signs, mut seen) = watch::channel((None, None));
    let report = move |sign| match sign {
        Sign::Line(line) if line.trim().is_empty() => {}
        Sign::Line(line) => signs.send_modify(|(_, last_line)| *last_line = Some(line)),
        Sign::Exit(exit) => signs.send_modify(|(seen, _)| *seen = Some(exit)),
    };
    let launch = stage.launch(&scratch)?;
    let subject = Subject::start(&launch, server.clone(), report).await?;
    let exit = timeout(lifetime + lifetime / 2 + MARGIN, seen.wait_for(|(exit, _)| exit.is_some()));
    if stage.stop.run_until_cancelled(exit).await.is_some() {
        let (exit, last_line) = seen.borrow().clone();
        server.engine().record(Event::Control {
            run,
            exit,
            last_words: last_line.into_iter().collect(),
        });
    }
    subject.stop().await;
    Ok(())
}
