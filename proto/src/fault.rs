//! An applied profile.

use std::time::Duration;

use tonic::Streaming;

use crate::subject::Subjects;
use crate::v1::{self, clear_request::Which};
use crate::{Brownout, Error};

/// Its faults end when it is dropped, or when this process dies or freezes.
#[must_use = "the faults end when this is dropped"]
pub struct Fault {
    brownout: Brownout,
    applied: v1::ApplyResponse,
    subjects: Subjects,
    _stream: Streaming<v1::HoldResponse>,
}

impl Fault {
    pub(crate) async fn hold(
        brownout: Brownout,
        request: v1::ApplyRequest,
        subjects: Subjects,
    ) -> Result<Self, Error> {
        let mut stream =
            brownout.control().hold(v1::HoldRequest { apply: Some(request) }).await?.into_inner();
        let applied = stream
            .message()
            .await?
            .and_then(|held| held.applied)
            .ok_or_else(|| tonic::Status::internal("the server armed nothing"))?;
        subjects.report_to(applied.id).await;
        Ok(Self { brownout, applied, subjects, _stream: stream })
    }

    pub fn id(&self) -> u64 {
        self.applied.id
    }

    pub(crate) fn cursor(&self) -> u64 {
        self.applied.cursor
    }

    /// Ends the faults now. Unlike after a drop, traffic is healthy on return.
    pub async fn clear(&self) -> Result<(), Error> {
        self.brownout
            .control()
            .clear(v1::ClearRequest { which: Some(Which::Id(self.id())) })
            .await?;
        Ok(())
    }

    /// Waits for the verdict, then watches for `settle` more. Anything but PASS is [`Error::NotPassed`].
    pub async fn verify(&self, settle: Duration) -> Result<v1::RunReport, Error> {
        let request = v1::VerifyRequest {
            id: self.id(),
            settle: settle.try_into().ok(),
            ..Default::default()
        };
        let verified = self.brownout.control().verify(request).await?.into_inner();
        if let Some(failure) = self.subjects.failure(self.id()).await {
            return Err(failure.into());
        }
        match verified.report.unwrap_or_default() {
            report if report.verdict() == v1::Verdict::Pass => Ok(report),
            report => Err(Error::NotPassed { report: Box::new(report), text: verified.text }),
        }
    }
}
