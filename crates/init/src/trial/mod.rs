//! Builds and rehearses one draft after another, until the subject acts on its work.

mod bench;
mod screen;
mod sifting;
mod symptoms;

use bench::Bench;
use brownout_base::Error;
use brownout_cluster::Fields;
use brownout_cluster::programs::Programs;
use brownout_conductor::Updates;
use brownout_spec::crds::Download;
use sifting::Progress;
use tokio::runtime::Handle;

use crate::draft::Draft;
use crate::install::{Install, Installs};
use crate::output::Output;
use crate::part::{Part, is_crd};
use crate::survey::Survey;
use crate::{Need, Outcome, Request};

pub(crate) async fn search(
    request: &Request<'_>,
    survey: &Survey,
    mut installs: Installs,
    output: &mut Output,
    traffic: Handle,
    updates: &Updates,
) -> Result<(Draft, Outcome), Error> {
    let mut first = Draft::first(survey, &installs);
    let mut bench = Bench::new(output, traffic, updates);
    let ready_to_try = match Programs::find(true) {
        _ if first.programs.is_empty() => Err(Need::of(
            "the `command` that starts the operator.",
            "there is no Go, Python, Java or Rust program here that `init` knows",
        )),
        Ok(_) => bench.build(&first).await?,
        Err(error) => Err(Need::of(
            "the programs of a local cluster, which `brownout setup` fetches.",
            error.cause(),
        )),
    };
    if let Err(need) = ready_to_try {
        return Ok((first, Outcome::Needs(need)));
    }
    if first.install.parts.iter().any(|part| part.objects.is_empty()) {
        // The build was to write the CRDs.
        installs = crate::installs(request, survey, Download::IfNeeded).await;
        installs.ranked.iter_mut().for_each(|it| it.parts.retain(|it| !it.objects.is_empty()));
        first = Draft::first(survey, &installs);
    }
    bench.heed_signals()?;
    let mut best = sifting::attempt(&mut bench, survey, first.clone()).await?;
    for (change, mut draft) in alternatives(survey, &installs, &first) {
        let is_other_program = change == Change::Program;
        let is_worth_trying = match best.progress {
            Progress::Ready(_) | Progress::Attempted(_) => false,
            Progress::Ignored(_) => is_other_program,
            Progress::Refused(_) | Progress::Unfit(_) => true,
        };
        if !is_worth_trying || bench.is_spent() {
            continue;
        }
        let (key, passed_over) = match is_other_program {
            true => ("command", &best.draft.programs[0].source),
            false => ("apply", &best.draft.install.source),
        };
        let why = best.progress.fact();
        draft.remarks = best.draft.remarks.iter().filter(|it| it.key == "apply").cloned().collect();
        draft.remark(key, format!("Passed over: {passed_over}, since {why}"));
        let other = sifting::attempt(&mut bench, survey, draft).await?;
        // Outside its pod it shows less, so that is kept only where it works.
        let is_ready = matches!(other.progress, Progress::Ready(_));
        if other.progress.rank() > best.progress.rank() && (is_ready || change != Change::NoPod) {
            best = other;
        }
    }
    let outcome = match best.progress {
        Progress::Ready(deeds) => Outcome::Ready(deeds),
        _ if bench.is_stopped() => Outcome::Untried,
        other => other.need().cloned().map_or(Outcome::Untried, Outcome::Needs),
    };
    Ok((best.draft, outcome))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Install,
    NoPod,
    Program,
}

fn alternatives<'a>(
    survey: &'a Survey,
    installs: &'a Installs,
    first: &Draft,
) -> impl Iterator<Item = (Change, Draft)> + use<'a> {
    let others = installs.ranked.iter().skip(1).map(|it| Draft::of(survey, it.clone()));
    let mut second = first.clone();
    let is_close = first.programs.len() > 1;
    second.programs.rotate_left(1);
    (others.map(|draft| (Change::Install, draft)))
        .chain(without_pod(survey, &first.install).map(|draft| (Change::NoPod, draft)))
        .chain(is_close.then_some((Change::Program, second)))
}

/// As a developer runs it: only the CRDs, and an administrator's kubeconfig.
fn without_pod(survey: &Survey, install: &Install) -> Option<Draft> {
    let container = &install.workload.as_ref()?.container;
    install.crds().next()?;
    let only_crds = |part: &Part| {
        let crds = Vec::from_iter(part.objects.iter().filter(|it| is_crd(it)).cloned());
        match crds.len() {
            0 => None,
            all if all == part.objects.len() => Some(part.clone()),
            _ => Some(Part::made("crds", format!("The CRDs of {}.", part.title()), crds)),
        }
    };
    let parts = install.parts.iter().filter_map(only_crds).collect();
    let mut draft =
        Draft::of(survey, Install { parts, apis: install.apis.clone(), ..Install::default() });
    let variables = container.items("/env").iter();
    let literal = variables.filter_map(|it| Some((it.text("/name"), it["value"].as_str()?)));
    draft.variables.extend(literal.map(|(name, value)| (name.into(), value.into())));
    Some(draft)
}

impl Need {
    fn of(what: &str, fact: impl Into<String>) -> Self {
        Self { what: what.into(), evidence: vec![fact.into()] }
    }
}
