//! Names that differ in every run, such as a UUID, become a pattern.

use std::collections::{BTreeSet, HashMap};

use super::Signature;

const SEPARATORS: [char; 5] = ['-', '.', '/', '_', ':'];

/// For the calls of each clean run: what each name that no other run has stands for.
pub(super) fn patterns(runs: &[Vec<Signature>]) -> HashMap<Signature, String> {
    let mut kinds = HashMap::<Signature, Vec<BTreeSet<&str>>>::new();
    for (run, calls) in runs.iter().enumerate() {
        for call in calls {
            let names = kinds.entry(call.nameless()).or_insert(vec![BTreeSet::new(); runs.len()]);
            names[run].insert(&call.name);
        }
    }
    let mut patterns = HashMap::new();
    for (kind, names) in kinds.iter().filter(|_| runs.len() > 1) {
        let is_unique = |name: &&str| names.iter().filter(|run| run.contains(name)).count() == 1;
        let unique: Vec<Vec<&str>> =
            names.iter().map(|run| run.iter().copied().filter(is_unique).collect()).collect();
        for name in unique.iter().flatten() {
            let closest = |run: &Vec<&str>| run.iter().map(|twin| shared_start(name, twin)).max();
            if let Some(Some(length)) = unique.iter().map(closest).min() {
                let call = Signature { name: (*name).into(), ..kind.clone() };
                patterns.insert(call, format!("{}*", &name[..length]));
            }
        }
    }
    patterns
}

/// In bytes, and in whole words. A word that starts with a digit may be a date, which moves on.
fn shared_start(one: &str, other: &str) -> usize {
    let words = one.split_inclusive(SEPARATORS).zip(other.split_inclusive(SEPARATORS));
    let shared = words.take_while(|(ours, theirs)| {
        ours == theirs
            && ours.ends_with(SEPARATORS)
            && !ours.starts_with(|c: char| c.is_ascii_digit())
    });
    shared.map(|(word, _)| word.len()).sum()
}

#[test]
fn a_pattern_keeps_the_words_that_stay() {
    assert_eq!(shared_start("backup-2026-12-01", "backup-2026-12-02"), "backup-".len());
    assert_eq!(shared_start("/jobs/af31/log", "/jobs/af77/log"), "/jobs/".len());
    assert_eq!(shared_start("af31-0c", "af77-0c"), 0);
}
