//! `brownout explore`, and `brownout state`, which the findings of the first release call.

use brownout_base::Error;
use brownout_cluster::Client;
use brownout_end_state::version1::EndState;
use brownout_explore::ExploreOutcome;
use brownout_host::files;
use brownout_journal::Difference;
use brownout_project::access::ClusterChoice;
use brownout_report::ReportFiles;
use brownout_report::exploration::ExplorationReport;
use tokio::runtime::Handle;

use crate::args::{Explore, State};
use crate::exit::Status;
use crate::{reporter, terminal};

pub async fn explore(args: Explore, traffic: Handle) -> Result<Status, Error> {
    let files = args.reports.files()?;
    let ExploreOutcome { report, error } = brownout_explore::explore(
        args.spec()?,
        traffic,
        &reporter::updates_of_exploration(args.verbose),
    )
    .await?;
    let status = conclude(&report, &files, args.verbose);
    error.map_or(status, Err)
}

pub fn conclude(
    report: &ExplorationReport,
    files: &ReportFiles,
    is_verbose: bool,
) -> Result<Status, Error> {
    terminal::clear_progress();
    terminal::print(report.to_text(is_verbose));
    files.write_with(|format| report.render(format)).map(|()| report.verdict.into())
}

pub async fn state(command: State) -> Result<Status, Error> {
    let kubeconfig = std::env::var_os("KUBECONFIG").ok_or_else(|| {
        Error::invalid(
            "KUBECONFIG is not set",
            "run this from a profile, with --kubeconfig or --local-cluster",
        )
    })?;
    let client = Client::new(&ClusterChoice::new(Some(kubeconfig), None).resolve()?).await?;
    match command {
        State::Check { file, hold } => {
            let expected: EndState = files::read_stored(&file, "an end state")?;
            let differences = expected.check(&client, hold).await?;
            if !differences.is_empty() {
                terminal::print(Difference::summary(&differences));
                return Ok(Status::Fail);
            }
        }
    }
    Ok(Status::Pass)
}
