//! An applied profile.

use std::time::Duration;

use tonic::Streaming;

use crate::poller::Poller;
use crate::subject::Subjects;
use crate::v1::clear_request::Which;
use crate::v1::{self};
use crate::work::Supply;
use crate::{Brownout, Error};

/// Its faults end when it is dropped, or when this process dies or freezes.
#[must_use = "the faults end when this is dropped"]
pub struct Fault {
    brownout: Brownout,
    applied: v1::ApplyResponse,
    subjects: Subjects,
    pub(crate) supply: Option<Supply>,
    /// For a profile with commands: what runs them, or why nothing does.
    poller: Option<Result<Poller, Error>>,
    _stream: Streaming<v1::HoldResponse>,
}

impl Fault {
    pub(crate) async fn hold(
        brownout: Brownout,
        request: v1::ApplyRequest,
        subjects: Subjects,
        direct_kubeconfig: &[u8],
    ) -> Result<Self, Error> {
        let mut stream = brownout
            .control()
            .hold(v1::HoldRequest { apply: Some(request.clone()) })
            .await?
            .into_inner();
        let applied = stream
            .message()
            .await?
            .and_then(|held| held.applied)
            .ok_or_else(|| tonic::Status::internal("the server armed nothing"))?;
        subjects.report_to(applied.id).await;
        let poller = match applied.has_commands {
            true => {
                Some(Poller::start(&brownout.route, applied.id, &request, direct_kubeconfig).await)
            }
            false => None,
        };
        Ok(Self { brownout, applied, subjects, supply: None, poller, _stream: stream })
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
        if let Some(Err(error)) = &self.poller {
            return Err(Error::Settings(error.to_string()));
        }
        let request = v1::VerifyRequest {
            caller_polls: self.poller.is_some(),
            id: self.id(),
            settle: settle.try_into().ok(),
            ..Default::default()
        };
        let mut control = self.brownout.control();
        let verified = match &self.supply {
            None => control.verify(request).await,
            Some(supply) => {
                supply.announce(self.id(), &self.subjects).await;
                tokio::select! {
                    verified = control.verify(request) => verified,
                    Err(error) = supply.attend(self.id(), self.brownout.control(), &self.subjects) => return Err(error),
                }
            }
        };
        let verified = verified?.into_inner();
        if let Some(failure) = self.subjects.failure(self.id()).await {
            return Err(failure.into());
        }
        match verified.report.unwrap_or_default() {
            report if report.verdict() == v1::Verdict::Pass => Ok(report),
            report => Err(Error::NotPassed { report: Box::new(report), text: verified.text }),
        }
    }
}
