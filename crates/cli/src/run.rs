//! `brownout run` and `brownout report`.

use brownout_base::Error;
use brownout_conductor::SuiteOutcome;
use brownout_host::files::check_apart;
use brownout_project::{Project, profiles};
use brownout_remote::{WorkloadSpec, run_workload};
use brownout_report::{Report, ReportFiles};
use brownout_spec::RunSpec;
use tokio::runtime::Handle;

use crate::exit::Status;
use crate::{args, reporter, terminal};

pub async fn run(args: args::Run, traffic: Handle) -> Result<Status, Error> {
    let files = args.records.reports.files()?;
    let setting = match args.deployed.workload {
        Some(_) => args.setting.of_deployed()?,
        None => args.setting.spec()?,
    };
    let spec = RunSpec {
        profiles: profiles::find_all(&args.profiles)?,
        params: args.tuning.params(),
        seed: args.tuning.seed,
        timeout: args.timeout,
        no_control: args.no_control,
        quiet: args.quiet,
        rewinds: false,
        jobs: args.jobs.map(usize::from),
        journal: args.records.journal.clone(),
        ignored: args::ignored_paths(&args::project_of(&setting)?)?,
        setting,
    };
    let mut inputs = spec.setting.inputs();
    inputs.extend(args.profiles.iter().map(Into::into));
    check_apart(&args.records.outputs(), &inputs)?;
    let updates = reporter::updates();
    let SuiteOutcome { report, error } = match args.deployed {
        args::Deployed { workload: Some(workload), container, image, unprivileged } => {
            run_workload(
                &WorkloadSpec { run: spec, workload, container, image, unprivileged },
                &updates,
            )
            .await?
        }
        _ => brownout_harness::run(spec, traffic, &updates).await?,
    };
    let status = conclude(&report, &files);
    error.map_or(status, Err)
}

/// For a report whose runs have been printed.
pub fn conclude(report: &Report, files: &ReportFiles) -> Result<Status, Error> {
    terminal::overview(report);
    files.write(report).map(|()| report.into())
}

pub fn replay(args: &args::Report) -> Result<Status, Error> {
    let files = args.reports.files()?;
    check_apart(
        &args.reports.outputs(),
        &Vec::from_iter(args.sources.iter().filter(|path| path.is_file()).cloned()),
    )?;
    let report = match args.sources.as_slice() {
        [journal]
            if !journal.is_dir() && (args.acceptance.is_given() || args.finding.is_some()) =>
        {
            return Err(Error::invalid(
                "--finding, --fail-on and --known are for explorations",
                "leave them out for a journal",
            ));
        }
        [journal] if !journal.is_dir() => brownout_report::replay(journal)?,
        folders if folders.iter().all(|folder| folder.is_dir()) => {
            let report = brownout_explore::report_on(
                folders,
                &args.acceptance.policy(&Project::default())?,
            )?;
            if let Some(id) = &args.finding {
                terminal::print_whole(&report.issue(id)?)?;
                return files.write_with(|format| report.render(format)).map(|()| Status::Pass);
            }
            return crate::explore::conclude(&report, &files, args.verbose);
        }
        _ => {
            return Err(Error::invalid(
                "only explorations can be merged",
                "name one journal, or only the --out folders of `explore`",
            ));
        }
    };
    if report.runs.is_empty() {
        terminal::note("The journal holds no run of a profile.");
    }
    report.runs.iter().for_each(terminal::verdict);
    conclude(&report, &files)
}
