//! The verdict on a Job that has finished. Its sidecar has left its journal in its log.

use std::io::{Read, Write};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brownout_base::Error;
use brownout_cluster::Client;
use brownout_inject::sidecar::CONTAINER;
use brownout_journal::{EndReason, Event, Record, RunId};
use brownout_proto::v1;
use brownout_report::{Report, RunReport};
use brownout_server::control::convert::subject_event;
use brownout_server::{Server, redact_by_shape};
use brownout_verdict::Verdicts;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::lives::{LifeRecorder, Lives};
use crate::pod::{Pod, PodSelection, Selected, has_finished};

/// Stored in logs, so it stays as it is.
const PREFIX: &str = "journal: ";
const LINE_BYTES: usize = 6000;
const MAX_JOURNAL_BYTES: u64 = 256 << 20;
/// From a sidecar's stop until the pod's status says so.
const FINISH_TIME: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
struct Kept {
    began: SystemTime,
    /// How long the sidecar ran.
    micros: u64,
    records: Vec<Record>,
}

/// As lines of gzip in base64. There are none if the server has forgotten its first records.
pub fn journal_for_log(server: &Server) -> Option<Vec<String>> {
    let (_, entries) = server.journal().read(0, usize::MAX);
    entries.first().filter(|first| first.record.seq == 1)?;
    let kept = Kept {
        began: server.journal().began(),
        micros: server.engine().now().as_micros() as u64,
        records: entries.iter().map(|entry| entry.record.clone()).collect(),
    };
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(&serde_json::to_vec(&kept).ok()?).ok()?;
    let line = |chunk| format!("{PREFIX}{}", BASE64.encode(chunk));
    Some(packer.finish().ok()?.chunks(LINE_BYTES).map(line).collect())
}

impl Kept {
    fn from_log(log: &str) -> Option<Self> {
        let chunks = log.lines().filter_map(|line| line.strip_prefix(PREFIX));
        let packed =
            chunks.map(|chunk| BASE64.decode(chunk).ok()).collect::<Option<Vec<_>>>()?.concat();
        let text = GzDecoder::new(&packed[..]).take(MAX_JOURNAL_BYTES);
        serde_json::from_reader(std::io::BufReader::new(text)).ok()
    }
}

/// The last run of a journal, before its end.
struct Replay {
    began: SystemTime,
    verdicts: Verdicts,
    run: RunId,
    micros: u64,
}

impl Replay {
    fn new(Kept { began, micros, records }: Kept) -> Option<Self> {
        let mut verdicts = Verdicts::default();
        records.iter().for_each(|record| _ = verdicts.observe(record));
        let (run, _) = verdicts.judges().last()?;
        Some(Self { began, verdicts, run, micros })
    }

    fn add(&mut self, event: Event) {
        self.verdicts.observe(&Record { seq: 0, micros: self.micros, event });
    }
}

impl LifeRecorder for Replay {
    async fn times(&self) -> Result<[Option<SystemTime>; 2], Error> {
        let judge = self.verdicts.judge(self.run);
        let times = [judge.map(|it| it.armed_at()), judge.and_then(|it| it.started_at())];
        Ok(times.map(|at| self.began.checked_add(at?)))
    }

    async fn record_life(&mut self, events: Vec<v1::SubjectEvent>) -> Result<(), Error> {
        for event in events {
            if let Some(event) = subject_event(self.run, event, self.began, redact_by_shape) {
                self.add(event);
            }
        }
        Ok(())
    }
}

/// There is none unless every selected pod has finished.
pub async fn verify_finished(selection: &PodSelection) -> Result<Option<Report>, Error> {
    if selection.selectors.is_empty() {
        return Ok(None);
    }
    let client = Client::new(&selection.cluster.resolve()?).await?;
    let mut pods = Vec::new();
    for selector in &selection.selectors {
        pods.extend(Selected::new(&client, selector).get(&client).await?);
    }
    if pods.is_empty() || !pods.iter().all(has_finished) {
        return Ok(None);
    }
    let mut runs = Vec::new();
    for pod in &pods {
        let pod = Pod::of(pod, &client)?;
        runs.push(RunReport {
            instance: (pods.len() > 1).then(|| pod.title()),
            ..verdict(&pod).await?
        });
    }
    Ok(Some(Report::new(runs)))
}

/// There is none if the pod does not finish soon.
pub(crate) async fn await_verdict(pod: &Pod) -> Result<Option<RunReport>, Error> {
    let deadline = Instant::now() + FINISH_TIME;
    while Instant::now() < deadline {
        match pod.client.get(&pod.path()).await? {
            Some(status) if has_finished(&status) => return verdict(pod).await.map(Some),
            Some(_) => sleep(LOOK_EVERY).await,
            None => break,
        }
    }
    Ok(None)
}

async fn verdict(pod: &Pod) -> Result<RunReport, Error> {
    let missing = || {
        Error::environment(
            format!(
                "the pod {} has finished, and its sidecar's log has no journal of a profile",
                pod.title()
            ),
            format!(
                "`kubectl logs {} -c {CONTAINER}` may have the verdict on its traffic",
                pod.name
            ),
        )
    };
    let log = pod.client.get_text(&format!("{}/log?container={CONTAINER}", pod.path())).await?;
    let replay = Kept::from_log(&log).and_then(Replay::new).ok_or_else(missing)?;
    let mut lives = Lives::new(replay, pod.clone()).await?;
    lives.catch_up().await?;
    let mut replay = lives.recorder;
    replay.add(Event::Ended { run: replay.run, reason: EndReason::Finished });
    replay.verdicts.judge(replay.run).map(RunReport::of).ok_or_else(missing)
}
