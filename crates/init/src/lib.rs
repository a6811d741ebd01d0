//! `brownout init`: proposes a project file for a repository, tries it, and repairs it.
//!
//! `program`, `install` and `work` rank what the `survey` of the repository offers. A `draft` is
//! one choice of each, `output` writes it, and `trial` finds the draft that works.

mod draft;
mod install;
mod outcome;
mod output;
mod part;
mod program;
mod request;
mod smallest;
mod survey;
#[cfg(test)]
mod tests;
mod trial;
mod work;

use brownout_base::Error;
use brownout_conductor::Updates;
use brownout_host::files;
use brownout_spec::crds::Download;
use draft::Draft;
pub use draft::Remark;
use install::Installs;
pub use outcome::{Need, Outcome, Written};
use output::Output;
pub use request::Request;
use survey::Survey;
use tokio::runtime::Handle;

/// Writes the likeliest file, and neither builds nor starts anything.
pub async fn propose(request: &Request<'_>) -> Result<Written, Error> {
    let (survey, installs, mut output) = begin(request, Download::Never).await?;
    output.finish(&Draft::first(&survey, &installs), Outcome::Untried)
}

/// Writes the file that worked, or the one that came nearest.
pub async fn try_out(
    request: &Request<'_>,
    traffic: Handle,
    updates: &Updates,
) -> Result<Written, Error> {
    let (survey, installs, mut output) = begin(request, Download::IfNeeded).await?;
    let (draft, outcome) =
        trial::search(request, &survey, installs, &mut output, traffic, updates).await?;
    output.finish(&draft, outcome)
}

async fn begin(
    request: &Request<'_>,
    download: Download,
) -> Result<(Survey, Installs, Output), Error> {
    let output = Output::in_folder(request.root)?;
    request.values.iter().try_for_each(|file| files::read("--values", file).map(drop))?;
    let survey = Survey::of(request.root);
    let installs = installs(request, &survey, download).await;
    Ok((survey, installs, output))
}

async fn installs(request: &Request<'_>, survey: &Survey, download: Download) -> Installs {
    let program = program::candidates(survey, None).into_iter().next();
    let built_crds = program.and_then(|program| program.built_crds);
    install::candidates(survey, request.values, built_crds.as_deref(), download).await
}
