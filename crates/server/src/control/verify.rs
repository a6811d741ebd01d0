//! `Verify`.

use std::time::Duration;

use brownout_journal::EndReason;
use brownout_proto::v1;
use brownout_report::RunReport;
use brownout_verdict::{Judge, Patience, longest_useful_run};
use tokio::time::Instant;
use tonic::Status;

use super::convert::{self, duration};
use super::service::{Service, unknown_id};

const LOOK_EVERY: Duration = Duration::from_millis(20);

pub(super) async fn verify(
    service: &Service,
    request: v1::VerifyRequest,
) -> Result<v1::VerifyResponse, Status> {
    let id = request.id;
    let server = &service.server;
    let patience =
        Patience { settle: duration("settle", request.settle)?, polls: request.caller_polls };
    let grace = duration("grace", request.grace)?.unwrap_or_default();
    let longest = service.judge(id, |judge| longest_useful_run(&judge.setup().profile))?;
    let deadline = Instant::now()
        + duration("timeout", request.timeout)?
            .unwrap_or(longest + patience.settle.unwrap_or_default());
    let reason = loop {
        match server
            .journal()
            .verdicts(|verdicts| verdicts.progress(id, patience))
            .ok_or_else(|| unknown_id(id))?
            .waiting_for
        {
            None => break EndReason::Finished,
            Some(_) if Instant::now() >= deadline => break EndReason::Timeout,
            Some(_) => tokio::time::sleep(LOOK_EVERY).await,
        }
    };
    if !service.judge(id, Judge::has_ended)? {
        tokio::time::sleep(grace).await;
    }
    if !service.judge(id, Judge::has_ended)? {
        server.end(id, reason);
    }
    let report = service.judge(id, RunReport::of)?;
    let json =
        serde_json::to_string(&report).map_err(|error| Status::internal(error.to_string()))?;
    Ok(v1::VerifyResponse {
        text: report.to_text(|_, word| word),
        json,
        report: Some(convert::report(report)),
    })
}
