//! What became of the work of `reconciles`.

use std::collections::BTreeSet;

use brownout_base::{count, printable};
use brownout_journal::{Compared, Deed, Difference, Weakness, WorkStage};
use brownout_verdict::checks::reconciles::Reason;

pub(super) fn reconciles(reason: &Reason) -> String {
    match reason {
        Reason::IsJob => "a job takes no new work; use `converges`".into(),
        Reason::NoWork => "there was no work to give; pass --work PATH to `brownout run`".into(),
        Reason::AwaitsWork => "new work to be given".into(),
        Reason::AwaitsReaction => "the subject to do its work".into(),
        Reason::Refused(why) => format!("no work could be given: {why}"),
        Reason::Done(it) => compared(it),
        Reason::Acted { call, after } => format!("acted on new work after {after}: {call}"),
        Reason::Undone { given, within, differences } => format!(
            "did not finish its work within {within} ({given}): {}",
            Difference::summary(differences)
        ),
        Reason::Ignored { given, within } => {
            format!("did not act on new work within {within} ({})", given.join("; "))
        }
    }
}

fn compared(Compared { objects, in_flight, afterwards }: &Compared) -> String {
    let when = [(in_flight, "in flight"), (afterwards, "afterwards")];
    let given = when.into_iter().filter(|(done, _)| !done.is_empty());
    let given = Vec::from_iter(given.map(|(done, when)| format!("{when}: {}", deeds(done))));
    format!(
        "{}, as with no faults (work {})",
        count(*objects, "object", "objects"),
        given.join("; ")
    )
}

fn deeds(deeds: &BTreeSet<Deed>) -> String {
    let word = |deed: &Deed| match deed {
        Deed::Created => "created",
        Deed::Changed => "changed",
        Deed::Deleted => "deleted",
        Deed::Undone => "undone",
    };
    Vec::from_iter(deeds.iter().map(word)).join(", ")
}

/// To follow a PASS on its line.
pub(super) fn weakness(weakness: &Weakness) -> String {
    match weakness {
        Weakness::OnlyBookkeeping => {
            "but worth little: it only adds a finalizer or an annotation to its work".into()
        }
        Weakness::ErrorCondition { object, condition, .. } => {
            printable(&format!("but worth little: with no faults, {object} ends in {condition}"))
                .to_string()
        }
        Weakness::NotCompared => "but its work was compared with no rehearsal".into(),
    }
}

pub(super) fn record(stage: &WorkStage) -> String {
    match stage {
        WorkStage::Available => "there is work to give".into(),
        WorkStage::Placing { obstacle: Some(obstacle) } => obstacle.clone(),
        WorkStage::Comparing => "the work is compared with the rehearsal's".into(),
        WorkStage::Placing { obstacle: None } => "the work is in the cluster".into(),
        WorkStage::LoopsAnyway { kinds } => format!(
            "even with no faults, it never rests from: {}",
            Vec::from_iter(kinds.iter().cloned()).join("; ")
        ),
        WorkStage::Weak { weakness: it } => format!("a PASS is possible, {}", weakness(it)),
        WorkStage::GivenEarly { what, .. } | WorkStage::Given { what, .. } => {
            format!("work: {what}")
        }
        WorkStage::Differs { differences, .. } => Difference::summary(differences),
        WorkStage::Done { compared: it, .. } => format!("the work is done: {}", compared(it)),
        WorkStage::ActedOn { call, .. } => format!("the subject acted on it: {call}"),
        WorkStage::Refused { reason, .. } | WorkStage::Abandoned { reason, .. } => {
            format!("no work could be given: {reason}")
        }
        WorkStage::Control { reacted: true, .. } => {
            "with no faults, the subject acted on new work".into()
        }
        WorkStage::Control { reacted: false, .. } => {
            "with no faults, the subject does not do this work either".into()
        }
    }
}
