//! What the subject has made in a service, as far as its calls and their replies show.

use std::collections::HashSet;
use std::sync::Mutex;

use brownout_base::lock;

const MAX_KEPT: usize = 10_000;

/// Nothing is looked at until [`Effects::follow_afresh`].
#[derive(Default)]
pub struct Effects(Mutex<Option<Followed>>);

#[derive(Default)]
struct Followed {
    writes: u64,
    /// The ids that creates have returned. A create that is safe to repeat returns the same again.
    made: Vec<String>,
    /// Digests of the deletions that have been counted.
    deletions: HashSet<u64>,
}

impl Effects {
    pub fn follow_afresh(&self) {
        *lock(&self.0) = Some(Followed::default());
    }

    /// It grows whenever the service may have changed.
    pub fn writes(&self) -> u64 {
        lock(&self.0).as_ref().map_or(0, |followed| followed.writes)
    }

    /// How many things have been created, and not deleted.
    pub fn standing(&self) -> usize {
        lock(&self.0).as_ref().map_or(0, |followed| followed.made.len())
    }

    pub(crate) fn are_followed(&self) -> bool {
        lock(&self.0).is_some()
    }

    pub(crate) fn note_write(&self) {
        lock(&self.0).iter_mut().for_each(|followed| followed.writes += 1);
    }

    pub(crate) fn note_created(&self, id: String) {
        if let Some(Followed { made, .. }) = &mut *lock(&self.0)
            && !made.contains(&id)
            && made.len() < MAX_KEPT
        {
            made.push(id);
        }
    }

    /// `request` is its target and its body. One that names no id deletes by name, and counts once.
    pub(crate) fn note_deleted(&self, request: &str, digest: u64, was_there: bool) {
        let Some(Followed { made, deletions, .. }) = &mut *lock(&self.0) else { return };
        let earlier = made.len();
        made.retain(|id| !has_word(request, id));
        let is_new = deletions.len() < MAX_KEPT && deletions.insert(digest);
        if made.len() == earlier && is_new && was_there {
            made.pop();
        }
    }
}

/// The id `1` is not in `/v1/vms/12`.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

#[test]
fn a_repeat_counts_only_if_it_makes_another() {
    let effects = Effects::default();
    effects.follow_afresh();
    ["1", "1", "12", "13"].into_iter().for_each(|id| effects.note_created(id.into()));
    assert_eq!(effects.standing(), 3);
    for _ in 0..2 {
        effects.note_deleted("/v1/vms/12", 1, true);
        effects.note_deleted("/v1/vms?name=web", 2, true);
    }
    effects.note_deleted("/v1/vms?name=never-made", 3, false);
    assert_eq!(effects.standing(), 1);
}
