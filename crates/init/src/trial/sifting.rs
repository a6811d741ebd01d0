//! Finds the work that one program, installed in one way, acts on.

use std::collections::VecDeque;

use brownout_base::{Error, count};
use brownout_cluster::Fields;
use brownout_conductor::{Effect, Reaction, Tryout};

use super::bench::Bench;
use super::symptoms::Symptoms;
use crate::Need;
use crate::draft::Draft;
use crate::survey::Survey;
use crate::work::Sample;

const MOST_ROUNDS: usize = 5;

pub(super) struct Attempt {
    pub draft: Draft,
    pub progress: Progress,
}

pub(super) enum Progress {
    /// It was not built, or its manifests were refused.
    Refused(Need),
    Unfit(Need),
    /// It ran, and left its work alone.
    Ignored(Need),
    /// It took up its work, and could not do it.
    Attempted(Need),
    Ready(Vec<String>),
}

impl Progress {
    pub fn rank(&self) -> u8 {
        match self {
            Self::Refused(_) => 0,
            Self::Unfit(_) => 1,
            Self::Ignored(_) => 2,
            Self::Attempted(_) => 3,
            Self::Ready(_) => 4,
        }
    }

    /// What happened instead of the work.
    pub fn fact(&self) -> String {
        self.need().and_then(|need| need.evidence.first().cloned()).unwrap_or_default()
    }

    pub fn need(&self) -> Option<&Need> {
        match self {
            Self::Refused(it) | Self::Unfit(it) | Self::Ignored(it) | Self::Attempted(it) => {
                Some(it)
            }
            Self::Ready(_) => None,
        }
    }
}

pub(super) async fn attempt(
    bench: &mut Bench<'_>,
    survey: &Survey,
    mut draft: Draft,
) -> Result<Attempt, Error> {
    if let Err(need) = bench.build(&draft).await? {
        return Ok(Attempt { draft, progress: Progress::Refused(need) });
    }
    let unscreened = draft.clone();
    if let Err(refusal) = bench.screen(&mut draft).await? {
        let need = Need::of("manifests that the API server takes: correct `apply`.", refusal);
        return Ok(Attempt { draft: unscreened, progress: Progress::Refused(need) });
    }
    let mut rounds = VecDeque::from(draft.samples.rounds());
    let mut other_namespace = draft.own_namespace().filter(|_| draft.namespace.is_none());
    let mut best: Option<Attempt> = None;
    let mut has_started = false;
    for round in 1.. {
        draft.work = rounds.pop_front().unwrap_or_default();
        let (tryout, symptoms) = rehearse_and_repair(bench, survey, &mut draft).await?;
        let progress = match tryout {
            Tryout::Fit(reactions) if !done(&draft.work, &reactions).is_empty() => {
                return keep_what_it_acts_on(bench, draft, &reactions).await;
            }
            Tryout::Fit(_) if draft.install.only_reads() => {
                let fact = "it runs, but its roles let it write nothing to the cluster".into();
                let api = "the API in which it does its work: give that under `services`.";
                let progress = Progress::Attempted(symptoms.need(&draft, fact, api));
                return Ok(Attempt { draft, progress });
            }
            Tryout::Fit(reactions) => shortfall(&draft, &reactions, &symptoms),
            Tryout::Unfit(reason)
                if symptoms.missing_crd(&reason).is_none()
                    && (has_started || starts_with_no_work(bench, &draft).await?) =>
            {
                // One of them may be to blame for all.
                let alone = draft.work.iter().take(2).filter(|_| draft.work.len() > 1);
                alone.rev().for_each(|sample| rounds.push_front(vec![sample.clone()]));
                Progress::Ignored(symptoms.need(
                    &draft,
                    reason,
                    "a sample that it takes: give one under `work`.",
                ))
            }
            Tryout::Unfit(reason) => {
                let need = symptoms.need(
                    &draft,
                    reason,
                    "whatever it lacks to start, which its last words should show.",
                );
                return Ok(Attempt { draft, progress: Progress::Unfit(need) });
            }
        };
        has_started = true;
        let fact = progress.fact();
        let is_ignored = matches!(progress, Progress::Ignored(_));
        if best.as_ref().is_none_or(|best| progress.rank() > best.progress.rank()) {
            best = Some(Attempt { draft: draft.clone(), progress });
        }
        if let Some(namespace) = other_namespace.take().filter(|_| is_ignored) {
            // It may watch only its own.
            draft.namespace = Some(namespace);
            rounds.push_front(draft.work.clone());
        } else {
            let titles = Vec::from_iter(draft.work_parts().map(|part| part.title())).join(", ");
            draft.remark("work", format!("Passed over: {titles}, since {fact}"));
        }
        if rounds.is_empty() || round == MOST_ROUNDS || bench.is_spent() {
            break;
        }
    }
    Ok(best.expect("there was a round"))
}

async fn rehearse_and_repair(
    bench: &mut Bench<'_>,
    survey: &Survey,
    draft: &mut Draft,
) -> Result<(Tryout, Symptoms), Error> {
    loop {
        let (tryout, symptoms) = bench.rehearse(draft).await?;
        symptoms.suggest_services(draft);
        let works = matches!(&tryout, Tryout::Fit(it) if !done(&draft.work, it).is_empty());
        let missing =
            if let Tryout::Unfit(reason) = &tryout { symptoms.missing_crd(reason) } else { None };
        let mut repair = || {
            missing.is_some_and(|it| draft.install.apis.borrow(it))
                || symptoms.repair(draft)
                || matches!(tryout, Tryout::Fit(_)) && draft.add_companions(survey)
        };
        if works || bench.is_spent() || !repair() {
            return Ok((tryout, symptoms));
        }
    }
}

async fn starts_with_no_work(bench: &mut Bench<'_>, draft: &Draft) -> Result<bool, Error> {
    if draft.work.is_empty() || bench.is_spent() {
        return Ok(false);
    }
    let idle = Draft { work: Vec::new(), ..draft.clone() };
    Ok(matches!(bench.rehearse(&idle).await?.0, Tryout::Fit(_)))
}

/// The samples that it acted on, each with a sentence.
fn done(work: &[Sample], reactions: &[Reaction]) -> Vec<(Sample, String)> {
    let deed = |sample: &Sample| {
        let mut own = reactions.iter().filter(|it| is_about(it, sample));
        own.find_map(|Reaction { kind, name, effect }| match effect {
            Effect::Done { objects } => {
                let objects = count(*objects, "object", "objects");
                Some(format!("for the {kind} `{name}`, it wrote {objects}"))
            }
            Effect::ErrorCondition { quote, objects: objects @ 1.. } => {
                let objects = count(*objects, "object", "objects");
                Some(format!(
                    "for the {kind} `{name}`, it wrote {objects}, but that ends in {quote}"
                ))
            }
            Effect::Upkeep => {
                Some(format!("it takes no second {kind}, but keeps up what it has made"))
            }
            _ => None,
        })
    };
    work.iter().filter_map(|sample| Some((sample.clone(), deed(sample)?))).collect()
}

fn is_about(reaction: &Reaction, sample: &Sample) -> bool {
    let mut objects = sample.part.objects.iter();
    objects.any(|it| (it.kind(), it.name()) == (&*reaction.kind, &*reaction.name))
}

async fn keep_what_it_acts_on(
    bench: &mut Bench<'_>,
    mut draft: Draft,
    reactions: &[Reaction],
) -> Result<Attempt, Error> {
    let (kept, deeds): (Vec<_>, Vec<_>) = done(&draft.work, reactions).into_iter().unzip();
    let idle = draft.work.iter().filter(|sample| !kept.contains(sample));
    let idle = Vec::from_iter(idle.map(|sample| sample.part.title())).join(", ");
    if !idle.is_empty() && !bench.is_stopped() {
        // What it acts on may refer to the rest.
        let fewer = Draft { work: kept, ..draft.clone() };
        match bench.rehearse(&fewer).await?.0 {
            Tryout::Fit(again) if done(&fewer.work, &again).len() == deeds.len() => {
                draft = fewer;
                draft.remark("work", format!("Passed over, since no work came of it: {idle}"));
            }
            _ => draft.remark("work", format!("Kept only because the rest needs it: {idle}")),
        }
    }
    Ok(Attempt { draft, progress: Progress::Ready(deeds) })
}

/// For a subject that ran, and did none of its work.
fn shortfall(draft: &Draft, reactions: &[Reaction], symptoms: &Symptoms) -> Progress {
    let failure = reactions.iter().find_map(|Reaction { kind, name, effect }| match effect {
        Effect::ErrorCondition { quote, .. } => {
            Some(format!("the {kind} `{name}` ends in {quote}"))
        }
        _ => None,
    });
    let noted = reactions.iter().find(|it| matches!(it.effect, Effect::OnlyBookkeeping));
    let noted = noted.map(|it| {
        format!("it only put a finalizer or an annotation on the {} `{}`", it.kind, it.name)
    });
    let lacks = "whatever its work refers to: add that under `work`.";
    let idle = "an object that it acts on: give one under `work`.";
    match failure.or(noted) {
        Some(fact) => Progress::Attempted(symptoms.need(draft, fact, lacks)),
        None if draft.work.is_empty() => {
            Progress::Ignored(symptoms.need(draft, "it runs, but no sample was found".into(), idle))
        }
        None => Progress::Ignored(symptoms.need(
            draft,
            "it ran, and wrote nothing about it".into(),
            idle,
        )),
    }
}
