//! Ranks the objects that the operator might act on.

mod built_in;
mod companions;

use std::cmp::Reverse;

use brownout_cluster::Fields;
pub(crate) use companions::companions;
use serde_json::Value;

use crate::install::Install;
use crate::part::{CRD, Part, is_built_in, is_instance, is_same};
use crate::smallest;
use crate::survey::{Survey, YAML, has_word, is_for_tests, mentions_kind, objects_in};

/// As many as one rehearsal tries.
const MOST_KINDS: usize = 8;
const MOST_OF_A_KIND: usize = 6;
const PAGES: [&str; 3] = [".md", ".adoc", ".mdx"];

/// One object to act on, with those that its file has beside it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sample {
    pub kind: String,
    pub part: Part,
}

/// For each kind, its samples. The likeliest kind and sample come first.
#[derive(Clone, Default)]
pub(crate) struct Samples {
    pub custom: Vec<Vec<Sample>>,
    pub built_in: Vec<Vec<Sample>>,
}

/// Objects that were found together.
struct Source<'a> {
    path: &'a str,
    objects: Vec<Value>,
    /// They are all that the file holds.
    is_file: bool,
}

pub(crate) fn candidates(survey: &Survey, install: &Install) -> Samples {
    let all = Vec::from_iter(install.crds().chain(&install.apis.borrowed));
    let own = Vec::from_iter(all.iter().filter(|it| {
        !install.apis.foreign.contains(it.name()) && !it.name().contains("kopfpeerings.")
    }));
    let watched = built_in::watched(install);
    let mut kinds = Vec::from_iter(own.iter().map(|crd| crd.text("/spec/names/kind")));
    kinds.extend(watched.iter().map(Fields::kind).filter(|_| own.is_empty()));
    let sources = sources(survey, &kinds);
    let is_usable = |object: &Value| can_be_work(object, install);
    let ranked = |is_wanted: &dyn Fn(&Value) -> bool, made_up: Vec<Value>, about: &str| {
        let found = sources.iter().filter_map(|it| it.sample(is_wanted, &is_usable));
        let mut found = Vec::from_iter(found);
        let count = found.len();
        found.sort_by_key(|(demerits, _)| *demerits);
        found.truncate(MOST_OF_A_KIND);
        for object in made_up {
            let kind = object.kind().to_owned();
            let part = Part::made(&kind.to_lowercase(), about, vec![object]);
            found.push(((MADE_UP, 0), Sample { kind, part }));
            found.sort_by_key(|(demerits, _)| *demerits);
        }
        (count, Vec::from_iter(found.into_iter().map(|(_, sample)| sample)))
    };
    let about = "The smallest object that the CRD's schema takes. A real one would show more.";
    let mut custom = Vec::from_iter(own.iter().map(|crd| {
        let is_served = |object: &Value| {
            let version = object.text("/apiVersion").rsplit('/').next().unwrap_or_default();
            is_instance(object, crd) && crd.named("/spec/versions", version)["served"] == true
        };
        ranked(&is_served, smallest::under_likely_names(crd), about)
    }));
    custom.sort_by_key(|(count, _)| Reverse(*count));
    // Beside kinds that have samples, one that has none is likely the operator's private one.
    let has_samples = custom.first().is_some_and(|(count, _)| *count > 0);
    custom.retain(|(count, _)| *count > 0 || !has_samples);
    let about = "A plain object of a kind that the operator watches. Add what makes it act.";
    let mut built_in = Vec::from_iter(watched.iter().map(|plain| {
        let is_meant = |it: &Value| it.kind() == plain.kind() && built_in::is_marked(survey, it);
        ranked(&is_meant, vec![plain.clone()], about)
    }));
    built_in.sort_by_key(|(count, _)| Reverse(*count));
    let lists = |kinds: Vec<(usize, Vec<Sample>)>| kinds.into_iter().map(|it| it.1).collect();
    Samples { custom: lists(custom), built_in: lists(built_in) }
}

fn can_be_work(object: &Value, install: &Install) -> bool {
    let mut crds = install.crds().chain(&install.apis.borrowed);
    let is_served = is_built_in(object.group()) || crds.any(|it| is_instance(object, it));
    let is_installed = || install.objects().any(|it| is_same(it, object));
    let is_setup = object.kind() == CRD || object.kind().ends_with("WebhookConfiguration");
    is_served && !is_setup && !is_installed()
}

impl Samples {
    pub fn contains(&self, sample: &Sample) -> bool {
        self.custom.iter().chain(&self.built_in).flatten().any(|it| it == sample)
    }

    /// Sets of samples to try together, in order: the best of each kind, then the second best, and so on.
    pub fn rounds(&self) -> Vec<Vec<Sample>> {
        let rounds_of = |kinds: &[Vec<Sample>]| {
            let depth = kinds.iter().map(Vec::len).max().unwrap_or(0);
            let round = |rank| together(kinds.iter().filter_map(|samples| samples.get(rank)));
            Vec::from_iter((0..depth).map(round))
        };
        let (mut rounds, built_in) = (rounds_of(&self.custom), rounds_of(&self.built_in));
        // An operator that ignores three samples may be one whose CRD is optional.
        let rest = rounds.split_off(rounds.len().min(3));
        [rounds, built_in, rest].concat()
    }
}

/// Leaves out a sample whose kind or whose objects an earlier one has brought.
fn together<'a>(samples: impl Iterator<Item = &'a Sample>) -> Vec<Sample> {
    let mut chosen: Vec<Sample> = Vec::new();
    for sample in samples {
        let objects = || chosen.iter().flat_map(|it| &it.part.objects);
        let kinds = objects().chain(&sample.part.objects).map(Fields::kind);
        let has_room = std::collections::BTreeSet::from_iter(kinds).len() <= MOST_KINDS;
        let is_new =
            objects().all(|it| it.kind() != sample.kind) && !sample.part.overlaps(objects());
        if chosen.is_empty() || has_room && is_new {
            chosen.push(sample.clone());
        }
    }
    chosen
}

/// Manifests, the examples of OLM bundles, and the code blocks of manuals.
fn sources<'a>(survey: &'a Survey, kinds: &[&str]) -> Vec<Source<'a>> {
    let mut sources = Vec::new();
    for path in survey.ending_in(&YAML) {
        let text = survey.text(path);
        let source = |objects, is_file| Source { path, objects, is_file };
        if text.contains("alm-examples") {
            let version = objects_in(&text).unwrap_or_default().into_iter().next();
            let listed = version.map(|it| it.text("/metadata/annotations/alm-examples").to_owned());
            let listed = listed.and_then(|it| serde_json::from_str::<Vec<Value>>(&it).ok());
            sources.extend(listed.into_iter().flatten().map(|it| source(vec![it], false)));
        } else if mentions_kind(&text, kinds) && !mentions_kind(&text, &[CRD]) {
            sources.extend(objects_in(&text).map(|objects| source(objects, true)));
        }
    }
    for path in survey.ending_in(&PAGES) {
        let text = survey.text(path);
        let blocks = text.split("```").flat_map(|block| block.split("\n----"));
        for block in blocks.filter(|block| mentions_kind(block, kinds)) {
            // The first line names the language, and a shell may be around the rest.
            let lines = block.lines().skip(1).filter(|it| !it.contains("<<") && it.trim() != "EOF");
            let objects = objects_in(&Vec::from_iter(lines).join("\n"));
            sources.extend(objects.map(|objects| Source { path, objects, is_file: false }));
        }
    }
    sources
}

/// The demerits of an object that is made from its schema. A scaffold's sample has more.
const MADE_UP: u32 = 20;

impl Source<'_> {
    /// With its demerits, and its size to settle a tie.
    fn sample(
        &self,
        is_wanted: &dyn Fn(&Value) -> bool,
        is_usable: &dyn Fn(&Value) -> bool,
    ) -> Option<((u32, usize), Sample)> {
        let object = self.objects.iter().find(|it| is_wanted(it) && is_usable(it))?;
        let usable = Vec::from_iter(self.objects.iter().filter(|it| is_usable(it)).cloned());
        let text = Value::from(usable.clone()).to_string();
        let is_filled = |(key, value): (&String, &Value)| {
            let is_empty = value.is_null()
                || value.as_object().is_some_and(|it| it.keys().all(|key| key == "foo"));
            !matches!(&**key, "apiVersion" | "kind" | "metadata") && !is_empty
        };
        let is_blank = !object.as_object()?.iter().any(is_filled) && !is_built_in(object.group());
        let title = format!("{} {}", self.path, object.name());
        let is_whole = self.is_file && usable.len() == self.objects.len();
        let flaws = [
            (30, has_word(&title, &["invalid", "illegal", "bad", "wrong", "broken", "errors"])),
            (25, is_blank),
            (12, ["${", "{{", "\"<"].iter().any(|mark| text.contains(mark))),
            (
                8,
                has_word(
                    self.path,
                    &["patch", "patches", "kustomize", "assert", "keps", "proposals"],
                ),
            ),
            // Work that expires is there in a short run, and gone in a long one.
            (7, ["\"ttl", "Deadline", "\"expir"].iter().any(|mark| text.contains(mark))),
            (6, is_for_tests(self.path)),
            (4, !is_whole),
            (4, references(object).iter().any(|name| usable.iter().all(|it| it.name() != *name))),
            (1, has_word(self.path, &["site", "website", "docs", "design"])),
            (3, !["sample", "example"].iter().any(|it| self.path.to_lowercase().contains(it))),
            (3, !self.path.starts_with("config/samples/")),
            (
                2,
                !has_word(
                    &title,
                    &["simple", "basic", "minimal", "minimum", "quickstart", "started"],
                ),
            ),
            (1, usable.len() > 1),
        ];
        let demerits = flaws.iter().filter(|(_, holds)| *holds).map(|(points, _)| points).sum();
        let kind = object.kind().to_owned();
        let part = match is_whole {
            true => Part::found(self.path, usable),
            false => Part::made(&kind.to_lowercase(), format!("From {}.", self.path), usable),
        };
        Some(((demerits, text.len()), Sample { kind, part }))
    }
}

/// The names of other objects that it needs.
fn references(value: &Value) -> Vec<&str> {
    let fields = value.as_object().into_iter().flatten().flat_map(|(key, field)| {
        let named = field["name"].as_str().filter(|_| key.ends_with("Ref"));
        named.into_iter().chain(references(field))
    });
    fields.chain(value.as_array().into_iter().flatten().flat_map(references)).collect()
}
