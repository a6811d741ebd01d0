//! What a subject did in a clean run and in a faulted one, lined up.

use serde::{Deserialize, Serialize};

/// A write, a call that a fault hit, or a restart. It is stored: add to it, never rename.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deed {
    pub stage: String,
    pub call: String,
    /// None came to a call that hung.
    pub answer: Option<String>,
    pub kind: DeedKind,
    /// The call in words that follow "it", with what it changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub words: Option<String>,
}

impl Deed {
    pub(super) fn sentence(&self) -> String {
        self.words.as_ref().map_or(self.call.clone(), |words| format!("It {words}"))
    }

    pub(super) fn answer(&self) -> &str {
        self.answer.as_deref().unwrap_or("no answer")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeedKind {
    Done,
    /// By the real server.
    Refused,
    Hit,
    Restart,
}

/// The clean run's deed and the faulted run's, of which one may be missing.
pub(super) type Pair<'a> = [Option<&'a Deed>; 2];

/// By stage. Within one, they are paired by their longest common subsequence.
pub(super) fn side_by_side<'a>(
    clean: &'a [Deed],
    faulted: &'a [Deed],
) -> Vec<(&'a str, Vec<Pair<'a>>)> {
    let mut stages = Vec::new();
    for deed in clean.iter().chain(faulted) {
        if !stages.contains(&deed.stage.as_str()) {
            stages.push(&deed.stage);
        }
    }
    let during = |deeds: &'a [Deed], stage: &str| {
        deeds.iter().filter(|deed| deed.stage == stage).collect::<Vec<_>>()
    };
    stages
        .into_iter()
        .map(|stage| (stage, paired(&during(clean, stage), &during(faulted, stage))))
        .collect()
}

fn paired<'a>(left: &[&'a Deed], right: &[&'a Deed]) -> Vec<Pair<'a>> {
    // How many pairs the rest of each has.
    let mut common = vec![vec![0u16; right.len() + 1]; left.len() + 1];
    for l in (0..left.len()).rev() {
        for r in (0..right.len()).rev() {
            common[l][r] = match left[l].call == right[r].call {
                true => common[l + 1][r + 1].saturating_add(1),
                false => common[l + 1][r].max(common[l][r + 1]),
            };
        }
    }
    let mut pairs = Vec::new();
    let mut l = 0;
    let mut r = 0;
    loop {
        let pair = match (left.get(l), right.get(r)) {
            (None, None) => return pairs,
            (Some(ours), Some(theirs)) if ours.call == theirs.call => [Some(*ours), Some(*theirs)],
            (Some(ours), theirs) if theirs.is_none() || common[l + 1][r] > common[l][r + 1] => {
                [Some(*ours), None]
            }
            (_, theirs) => [None, theirs.copied()],
        };
        l += usize::from(pair[0].is_some());
        r += usize::from(pair[1].is_some());
        pairs.push(pair);
    }
}

#[test]
fn a_repeat_and_an_omission_stand_alone() {
    let deeds = |calls: &str| -> Vec<_> {
        let deed = |call: char| Deed {
            words: None,
            stage: "start".into(),
            call: call.into(),
            answer: None,
            kind: DeedKind::Done,
        };
        calls.chars().map(deed).collect()
    };
    let clean = deeds("abcd");
    let faulted = deeds("abbd");
    let shown = |pair: &Pair<'_>| pair.map(|deed| deed.map_or("-", |deed| &deed.call)).concat();
    let rows: Vec<_> = side_by_side(&clean, &faulted)[0].1.iter().map(shown).collect();
    assert_eq!(rows, ["aa", "bb", "-b", "c-", "dd"]);
}
