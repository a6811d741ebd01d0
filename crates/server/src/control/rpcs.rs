//! The RPCs. The longer ones have files of their own.

use brownout_journal::RunId;
use brownout_proto::v1;
use brownout_proto::v1::clear_request::Which;
use brownout_proto::v1::control_server::Control;
use brownout_verdict::{Judge, Patience, Verdicts};
use futures_util::stream::BoxStream;
use tonic::{Code, Request, Response, Status};

use super::convert;
use super::service::{Service, refusal, unknown_id};

const MAX_REPORTED_EVENTS: usize = 1000;

type Reply<T> = Result<Response<T>, Status>;

fn run_status(
    verdicts: &mut Verdicts,
    id: RunId,
    began: std::time::SystemTime,
) -> Option<v1::RunStatus> {
    let progress = verdicts.progress(id, Patience::FULL)?;
    Some(convert::run_status(id, verdicts.judge(id)?, progress, began))
}

#[tonic::async_trait]
impl Control for Service {
    type HoldStream = BoxStream<'static, Result<v1::HoldResponse, Status>>;
    type EventsStream = BoxStream<'static, Result<v1::EventsResponse, Status>>;

    async fn apply(&self, request: Request<v1::ApplyRequest>) -> Reply<v1::ApplyResponse> {
        super::apply::apply(&self.server, request.into_inner()).map(Response::new)
    }

    async fn hold(&self, request: Request<v1::HoldRequest>) -> Reply<Self::HoldStream> {
        let permit = self.stream_permit()?;
        super::apply::hold(
            self.server.clone(),
            request.into_inner().apply.unwrap_or_default(),
            permit,
        )
        .map(Response::new)
    }

    async fn clear(&self, request: Request<v1::ClearRequest>) -> Reply<v1::ClearResponse> {
        let engine = self.server.engine();
        // The journal is not consulted first, so that nothing can stand between the caller and the end of a fault.
        let ids = match request.into_inner().which {
            Some(Which::All(true)) => engine.clear(None),
            Some(Which::Id(id)) => match engine.clear(Some(id)) {
                none if none.is_empty() => self.judge(id, |_| none)?,
                cleared => cleared,
            },
            _ => {
                return Err(refusal(
                    Code::InvalidArgument,
                    "nothing to clear is named",
                    "set `id`, or `all: true`",
                ));
            }
        };
        Ok(Response::new(v1::ClearResponse { ids, cursor: engine.cursor() }))
    }

    async fn add_target(
        &self,
        request: Request<v1::AddTargetRequest>,
    ) -> Reply<v1::AddTargetResponse> {
        let request = request.into_inner();
        let kubeconfig = super::targets::narrowed_kubeconfig(&request);
        let info = self.server.add_target(super::targets::plan(request).await?)?;
        self.server.keep_callers_kubeconfig(&info.name, kubeconfig);
        Ok(Response::new(v1::AddTargetResponse {
            target: Some(convert::target(&info)),
            kubeconfig: info.kubeconfig.unwrap_or_default().into(),
        }))
    }

    async fn remove_target(
        &self,
        request: Request<v1::RemoveTargetRequest>,
    ) -> Reply<v1::RemoveTargetResponse> {
        let name = request.into_inner().name;
        self.server.remove_target(&name).await?;
        self.server.keep_callers_kubeconfig(&name, None);
        Ok(Response::new(v1::RemoveTargetResponse {}))
    }

    async fn status(&self, request: Request<v1::StatusRequest>) -> Reply<v1::StatusResponse> {
        let runs = self.server.journal().verdicts(|verdicts| {
            let ids = match request.into_inner().id {
                0 => verdicts.judges().map(|(id, _)| id).collect(),
                id => vec![id],
            };
            ids.into_iter()
                .map(|id| {
                    run_status(verdicts, id, self.server.journal().began())
                        .ok_or_else(|| unknown_id(id))
                })
                .collect::<Result<_, _>>()
        })?;
        let targets = self.server.targets().iter().map(convert::target).collect();
        Ok(Response::new(v1::StatusResponse {
            targets,
            runs,
            cursor: self.server.engine().cursor(),
            version: env!("CARGO_PKG_VERSION").into(),
        }))
    }

    async fn events(&self, request: Request<v1::EventsRequest>) -> Reply<Self::EventsStream> {
        super::follow::events(self, request.into_inner(), self.stream_permit()?).map(Response::new)
    }

    async fn r#await(&self, request: Request<v1::AwaitRequest>) -> Reply<v1::AwaitResponse> {
        let _permit = self.stream_permit()?;
        super::follow::await_events(self, request.into_inner()).await.map(Response::new)
    }

    async fn report_subject(
        &self,
        request: Request<v1::ReportSubjectRequest>,
    ) -> Reply<v1::ReportSubjectResponse> {
        let v1::ReportSubjectRequest { id, events } = request.into_inner();
        if events.len() > MAX_REPORTED_EVENTS {
            return Err(refusal(
                Code::ResourceExhausted,
                format!("a report holds at most {MAX_REPORTED_EVENTS} events"),
                "send them in batches",
            ));
        }
        if self.judge(id, Judge::has_ended)? {
            return Err(refusal(
                Code::FailedPrecondition,
                format!("{id} has been judged"),
                "report before Verify returns",
            ));
        }
        let events: Option<Vec<_>> = events
            .into_iter()
            .map(|event| {
                convert::subject_event(id, event, self.server.journal().began(), |text| {
                    self.server.redact(text)
                })
            })
            .collect();
        let events = events.ok_or_else(|| {
            refusal(
                Code::InvalidArgument,
                "an event is empty or incomplete",
                "set one of its fields, with all of its own",
            )
        })?;
        self.server.room_for_output().await;
        events.into_iter().for_each(|event| self.server.record_reported(event));
        Ok(Response::new(v1::ReportSubjectResponse {}))
    }

    async fn verify(&self, request: Request<v1::VerifyRequest>) -> Reply<v1::VerifyResponse> {
        let _permit = self.stream_permit()?;
        super::verify::verify(self, request.into_inner()).await.map(Response::new)
    }
}
