//! The connection to one server.

use std::sync::Arc;

use brownout_base::Error;
use brownout_conductor::Updates;
use brownout_proto::v1::clear_request::Which;
use brownout_proto::v1::{self};
use brownout_proto::{Access, Control, connect};
use futures_util::future::join_all;
use tonic::Code;

use crate::pod::{Forward, Pod, PodSelection};

#[derive(Clone)]
pub struct Instance {
    pub address: String,
    control: Control,
    /// What its messages start with, where there are several.
    pub prefix: String,
    pub(crate) pod: Option<(Pod, Arc<Forward>)>,
    pub(crate) updates: Updates,
}

impl Instance {
    /// The sidecars of `pods`, or if it selects none, the servers at `addresses`.
    pub async fn connect_all(
        pods: &PodSelection,
        addresses: &[String],
        access: &Access,
        updates: &Updates,
    ) -> Vec<Result<Self, Error>> {
        if pods.selectors.is_empty() {
            let connect = async |address: &String| {
                Self::connect(address, access, addresses.len() > 1, updates).await
            };
            return join_all(addresses.iter().map(connect)).await;
        }
        match pods.find(updates).await {
            Ok(pods) => {
                let several = pods.len() > 1;
                join_all(pods.into_iter().map(|pod| Self::in_pod(pod, several, updates))).await
            }
            Err(error) => vec![Err(error)],
        }
    }

    /// For a sidecar: the local address that leads to its control service.
    pub fn forwarded_address(&self) -> Option<&str> {
        self.pod.as_ref().map(|(_, forward)| forward.address.as_str())
    }

    /// Hands each event to `take`, until that returns false.
    pub async fn events(
        &self,
        request: v1::EventsRequest,
        take: impl Fn(v1::EventsResponse) -> bool,
    ) -> Result<(), Error> {
        let events = self.control().events(request).await;
        let mut events = events.map_err(|status| self.failure(status))?.into_inner();
        while events.message().await.map_err(|status| self.failure(status))?.is_some_and(&take) {}
        Ok(())
    }

    pub(crate) async fn connect(
        address: &str,
        access: &Access,
        one_of_several: bool,
        updates: &Updates,
    ) -> Result<Self, Error> {
        let control = connect(address, access).await.map_err(|error| match error {
            brownout_proto::Error::Settings(cause) => {
                Error::invalid(cause, "check --control and the flags beside it")
            }
            other => Error::environment(
                other,
                "start `brownout serve`, or name its address with --control",
            ),
        })?;
        Ok(Self {
            address: address.into(),
            control,
            prefix: if one_of_several { format!("{address}: ") } else { String::new() },
            pod: None,
            updates: updates.clone(),
        })
    }

    pub(crate) async fn in_pod(
        pod: Pod,
        one_of_several: bool,
        updates: &Updates,
    ) -> Result<Self, Error> {
        let forward = pod.forward().await?;
        let instance = Self::connect(&forward.address, &Access::default(), false, updates).await?;
        let prefix = if one_of_several { format!("{}: ", pod.title()) } else { String::new() };
        Ok(Self { address: pod.title(), prefix, pod: Some((pod, forward.into())), ..instance })
    }

    pub(crate) fn control(&self) -> Control {
        self.control.clone()
    }

    pub(crate) fn failure(&self, status: tonic::Status) -> Error {
        match status.code() {
            Code::InvalidArgument
            | Code::NotFound
            | Code::AlreadyExists
            | Code::Unauthenticated => {
                Error::bad_input(format!("{}{}", self.prefix, status.message()))
            }
            Code::ResourceExhausted | Code::FailedPrecondition => {
                Error::internal(format!("{}{}", self.prefix, status.message()))
            }
            _ => Error::environment(
                format!("the call to {} failed: {}", self.address, status.message()),
                "check that Brownout still runs there, and that both sides agree on TLS and certificates",
            ),
        }
    }

    /// Of one run, or with 0 of all.
    pub async fn status(&self, id: u64) -> Result<v1::StatusResponse, Error> {
        Ok(self
            .control()
            .status(v1::StatusRequest { id })
            .await
            .map_err(|status| self.failure(status))?
            .into_inner())
    }

    pub(crate) async fn clear(&self, which: Which) -> Result<Vec<u64>, Error> {
        Ok(self
            .control()
            .clear(v1::ClearRequest { which: Some(which) })
            .await
            .map_err(|status| self.failure(status))?
            .into_inner()
            .ids)
    }

    /// Clears a profile by its id or name, or all. Gives the ids that were still armed.
    pub async fn clear_named(&self, which: Option<&str>) -> Result<Vec<u64>, Error> {
        let wanted = match which.map(|text| text.parse().map_err(|_| text)) {
            None => vec![Which::All(true)],
            Some(Ok(id)) => vec![Which::Id(id)],
            Some(Err(name)) => self.ids_of(Some(name)).await?.into_iter().map(Which::Id).collect(),
        };
        let mut cleared = Vec::new();
        for which in wanted {
            cleared.extend(self.clear(which).await?);
        }
        Ok(cleared)
    }

    /// The ids of the profiles of that name, or of all, oldest first. There is at least one.
    pub(crate) async fn ids_of(&self, name: Option<&str>) -> Result<Vec<u64>, Error> {
        let runs = self.status(0).await?.runs;
        let ids: Vec<_> = runs
            .iter()
            .filter(|run| name.is_none_or(|name| run.profile == name))
            .map(|run| run.id)
            .collect();
        if ids.is_empty() && self.pod.as_ref().is_some_and(|(pod, _)| pod.sidecar_has_restarted) {
            return Err(Error::environment(
                format!("the sidecar of {} has restarted, and its evidence is lost", self.address),
                "delete the pod to start afresh, or apply a profile",
            ));
        }
        if ids.is_empty() {
            let named = name.map(|name| format!(" named `{name}`")).unwrap_or_default();
            return Err(Error::invalid(
                format!("{}no profile{named} has been applied", self.prefix),
                "`brownout ctl status` lists them",
            ));
        }
        Ok(ids)
    }
}
