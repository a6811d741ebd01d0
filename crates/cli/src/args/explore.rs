//! The flags of `explore`, and of the command that its profiles call.

use std::path::PathBuf;
use std::time::Duration;

use brownout_base::Error;
use brownout_end_state::IgnoredPath;
use brownout_explore::{ExploreSpec, Family, Policy};
use brownout_profiles::parse_duration;
use brownout_project::Project;
use brownout_report::exploration::Severity;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};

use super::{Reports, Setting, Tuning};

#[derive(Args)]
pub struct Explore {
    /// A profile with no faults, for its `steps`, `expect` and `settle`
    #[arg(long, value_name = "F")]
    pub profile: Option<String>,
    #[command(flatten)]
    pub tuning: Tuning,
    /// Apply these manifests as a stage of the work's life [default: raise and lower its sizes]
    #[arg(long, value_name = "PATH")]
    pub change: Vec<PathBuf>,
    /// Try only these [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = family_parser())]
    pub faults: Vec<Family>,
    /// For a profile of each finding, and what is needed to resume
    #[arg(long, value_name = "DIR", default_value = "brownout-findings")]
    pub out: PathBuf,
    /// Start no further case after this long
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub budget: Option<Duration>,
    /// How many cases run at once [default: with --local-cluster six for each core, up to 12; otherwise 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    pub jobs: Option<u8>,
    /// Try only this share of the cases. I counts from 0
    #[arg(long, value_name = "I/N", default_value = "0/1", value_parser = parse_shard)]
    pub shard: (u64, u64),
    /// A shell command that brings your cluster back to a clean state, before each run
    #[arg(long, value_name = "COMMAND", conflicts_with = "local_cluster")]
    pub reset: Option<String>,
    /// How long the subject may take to get over a fault
    #[arg(long, value_name = "D", default_value = "75s", value_parser = parse_duration)]
    pub within: Duration,
    /// Print each case as it is decided, and the table of them all
    #[arg(long)]
    pub verbose: bool,
    #[command(flatten)]
    pub acceptance: Acceptance,
    #[command(flatten)]
    pub reports: Reports,
    #[command(flatten)]
    pub setting: Setting,
}

/// Which findings fail an exploration.
#[derive(Args)]
pub struct Acceptance {
    /// The least severity that exits 1: advice, stuck, crash, wrongState or dataLoss [default: any]
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    /// A file with the ids of accepted findings, one to a line
    #[arg(long, value_name = "F")]
    known: Option<PathBuf>,
}

impl Acceptance {
    pub fn is_given(&self) -> bool {
        self.fail_on.is_some() || self.known.is_some()
    }

    pub fn policy(&self, project: &Project) -> Result<Policy, Error> {
        let least = project.fail_on.as_deref().map(str::parse).transpose();
        let least =
            least.map_err(|hint: String| project.error("fail-on", "this is no severity", &hint))?;
        let known = project.known.as_ref().map(|path| project.folder().join(path));
        Policy::new(self.fail_on.or(least), self.known.as_deref().or(known.as_deref()))
    }
}

pub fn project_of(setting: &brownout_spec::Setting) -> Result<Project, Error> {
    Ok(setting.targets.config.as_deref().map(Project::read).transpose()?.unwrap_or_default())
}

pub fn ignored_paths(project: &Project) -> Result<Vec<IgnoredPath>, Error> {
    let parse = |(index, path): (usize, &String)| {
        path.parse().map_err(|hint: String| {
            project.error(&format!("ignore/{index}"), "this is no place in the cluster", &hint)
        })
    };
    project.ignore.iter().flat_map(|paths| paths.iter()).enumerate().map(parse).collect()
}

impl Explore {
    /// The project file, with the flags over it.
    pub fn spec(&self) -> Result<ExploreSpec, Error> {
        let setting = self.setting.spec()?;
        let project = project_of(&setting)?;
        // The project's changes are to the project's work.
        let is_own_work = setting.work == project.paths(&project.work);
        let changes = match &self.change[..] {
            [] if is_own_work => project.paths(&project.change),
            given => given.to_vec(),
        };
        Ok(ExploreSpec {
            profile: self.profile.clone(),
            params: self.tuning.params(),
            seed: self.tuning.seed,
            changes,
            families: self.faults.clone(),
            ignore: ignored_paths(&project)?,
            skip: project.skip.as_deref().unwrap_or_default().to_vec(),
            out: self.out.clone(),
            budget: self.budget,
            jobs: self.jobs.map(usize::from),
            shard: self.shard,
            reset: self.reset.clone(),
            within: self.within,
            policy: self.acceptance.policy(&project)?,
            setting,
        })
    }
}

#[derive(Subcommand)]
pub enum State {
    /// Exit 0 if the cluster in KUBECONFIG is as the clean runs of an exploration left it
    Check {
        file: PathBuf,
        /// It must stay so for this long
        #[arg(long, value_name = "D", default_value = "0s", value_parser = parse_duration)]
        hold: Duration,
    },
}

fn family_parser() -> impl TypedValueParser<Value = Family> {
    let named = |name: String| {
        Family::ALL.into_iter().find(|family| family.name() == name).ok_or("no such fault")
    };
    PossibleValuesParser::new(Family::ALL.map(Family::name)).try_map(named)
}

fn parse_shard(text: &str) -> Result<(u64, u64), &'static str> {
    let numbers =
        text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers
        .filter(|(index, count)| index < count)
        .ok_or("write it like 0/4, with the first number from 0 to one less than the second")
}
