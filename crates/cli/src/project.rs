//! `brownout init` and `brownout setup`.

use brownout_base::{Error, printable};
use brownout_cluster::programs::Programs;
use brownout_init::{Outcome, Request, Written};
use brownout_project::{FILE_NAME, Project};
use brownout_setup as setup;
use brownout_setup::{Origin, Progress};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::runtime::Handle;

use crate::args::{self, Source};
use crate::exit::Status;
use crate::{reporter, terminal};

pub async fn init(args: args::Init, traffic: Handle) -> Result<Status, Error> {
    if args.schema {
        return terminal::print_whole(&format!("{:#}\n", Project::json_schema()))
            .map(|()| Status::Pass);
    }
    let request = Request { root: ".".as_ref(), values: &args.values };
    let Written { folder, remarks, outcome } = match args.no_check {
        true => brownout_init::propose(&request).await?,
        false => brownout_init::try_out(&request, traffic, &reporter::updates()).await?,
    };
    let made = folder.map(|folder| format!(", and the manifests that it names in {folder}/"));
    terminal::print(format!("Wrote {FILE_NAME}{}.", made.unwrap_or_default()));
    let indented = |line: &str| {
        line.lines().for_each(|it| _ = terminal::print(format!("  {}", printable(it))))
    };
    remarks.iter().for_each(|remark| indented(&format!("`{}`: {}", remark.key, remark.text)));
    let (status, next) = match &outcome {
        Outcome::Ready(deeds) => {
            terminal::print("Ready. With no faults,");
            deeds.iter().for_each(|deed| indented(deed));
            (Status::Pass, "Next")
        }
        Outcome::Needs(need) => {
            terminal::print(format!("Not ready. It needs {}", printable(&need.what)));
            need.evidence.iter().for_each(|line| indented(line));
            (Status::Inconclusive, "Then")
        }
        Outcome::Untried => {
            terminal::print("It has not been tried.");
            (if args.no_check { Status::Pass } else { Status::Inconclusive }, "Next")
        }
    };
    let setup = if Programs::find(true).is_ok() { "" } else { "brownout setup && " };
    terminal::print(format!("{next}: {setup}brownout run suite:smoke"));
    Ok(status)
}

pub fn set_up(args: &args::Setup) -> Result<Status, Error> {
    let origin = args.from.map(|source| match source {
        Source::Releases => Origin::Releases,
        Source::CondaForge => Origin::CondaForge,
    });
    let mut bar = ProgressBar::hidden();
    let folder = setup::set_up(args.version, origin, &mut |progress| match progress {
        Progress::Started { url, total_bytes } => bar = download_bar(url, total_bytes),
        Progress::Received { bytes } => bar.inc(bytes),
        Progress::Finished => bar.finish(),
        Progress::BuildingEtcd { because } => terminal::note(format!(
            "{}\nbuilding etcd from its Go module instead, which takes a few minutes",
            because.cause()
        )),
    })?;
    terminal::note(format!("--local-cluster now runs Kubernetes {}, from:", args.version));
    terminal::print(folder.display());
    if std::env::var_os("KUBEBUILDER_ASSETS")
        .is_some_and(|given| !given.is_empty() && given != folder)
    {
        terminal::note("KUBEBUILDER_ASSETS is set, and comes first; unset it to use these.");
    }
    Ok(Status::Pass)
}

/// Where there is no terminal, it prints one line instead.
fn download_bar(url: &str, total_bytes: Option<u64>) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg:32} {wide_bar} {bytes:>10} of {total_bytes:>10}");
    let bar = ProgressBar::new(total_bytes.unwrap_or(0))
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(url.rsplit('/').next().unwrap_or_default().to_owned());
    if bar.is_hidden() {
        terminal::note(format!("fetching {url}"));
    }
    bar
}
