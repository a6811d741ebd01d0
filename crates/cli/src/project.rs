//! `brownout init` and `brownout setup`.

use brownout_base::{Error, printable};
use brownout_cluster::programs::Programs;
use brownout_project::{FILE_NAME, Project};
use brownout_setup as setup;
use brownout_setup::{Origin, Progress};
use indicatif::{ProgressBar, ProgressStyle};

use crate::args::{self, Source};
use crate::exit::Status;
use crate::terminal;

pub async fn init(args: args::Init) -> Result<Status, Error> {
    if args.schema {
        return terminal::print_whole(&format!("{:#}\n", Project::json_schema()))
            .map(|()| Status::Pass);
    }
    let lines = brownout_init::write().await?;
    terminal::print(format!("Wrote {FILE_NAME}."));
    for line in lines {
        line.doubt.map(|doubt| {
            terminal::print(format!("  look at `{}`: {}", line.key, printable(&doubt)))
        });
    }
    let setup = if Programs::find(true).is_ok() { "" } else { "brownout setup && " };
    terminal::print(format!("Next: {setup}brownout run suite:smoke"));
    Ok(Status::Pass)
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
