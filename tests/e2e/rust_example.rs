use std::time::Duration;

use brownout_proto::v1::Match;
use brownout_proto::{Brownout, Error, Profile};

use crate::clients::{cluster_kubeconfig, operator};
use crate::support::BROWNOUT;

#[tokio::test]
async fn the_operator_waits_for_the_api_server() -> Result<(), Error> {
    let kubeconfig = cluster_kubeconfig();
    let brownout = Brownout::start_binary(BROWNOUT).await?;
    let api = brownout.wrap_kubeconfig(kubeconfig).await?;
    let fault =
        api.hold(Profile::builtin("apiserver-refused-at-startup").set("outage", "4s")).await?;
    let _operator = api.run(operator("sound")).await?;

    let watching = Match { verb: vec!["watch".into()], ..Match::default() };
    api.await_response(watching, Duration::from_secs(60)).await?;
    fault.verify(Duration::from_secs(1)).await?;
    Ok(())
}
