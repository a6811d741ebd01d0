//! Builds a tree that remembers where each value stood, within limits of depth and alias growth.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::error::{Place, Problem};

const MAX_DEPTH: usize = 64;
/// What a node costs beyond its text, so that a bomb of empty values counts too.
const NODE_WEIGHT: usize = 16;
const SYNTAX_HINT: &str = "indent with spaces, close every bracket and quote, and quote a value that starts with * or holds `: `";

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Scalar { text: String, plain: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, plain: true } if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The key or item at `path`, or the deepest one on the way there.
    pub fn locate(&self, path: &str) -> &Node {
        let mut found = self;
        let mut inside = self;
        for step in path.split('/') {
            let next = match (&inside.value, step.parse::<usize>()) {
                (Value::List(items), Ok(index)) => items.get(index).map(|item| (item, item)),
                // One value may stand for a list of one.
                (_, Ok(_)) => Some((found, inside)),
                (Value::Map(entries), _) => {
                    entries.iter().find(|(key, _)| key.text() == Some(step)).map(|(k, v)| (k, v))
                }
                _ => None,
            };
            let Some(next) = next else { break };
            (found, inside) = next;
        }
        found
    }

    /// Weight and height, for the limits.
    pub fn measure(&self) -> (usize, usize) {
        let add = |(weight, height): (usize, usize), child: &Node| {
            let (child_weight, child_height) = child.measure();
            (weight + child_weight, height.max(child_height + 1))
        };
        match &self.value {
            Value::Scalar { text, .. } => (NODE_WEIGHT + text.len(), 0),
            Value::List(items) => items.iter().fold((NODE_WEIGHT, 1), add),
            Value::Map(entries) => {
                entries.iter().flat_map(|(key, value)| [key, value]).fold((NODE_WEIGHT, 1), add)
            }
        }
    }
}

struct OpenCollection {
    place: Place,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
}

/// Parses every document. Anchors and aliases together may copy `copy_budget` bytes.
pub(super) fn parse(text: &str, mut copy_budget: usize) -> Result<Vec<Node>, Problem> {
    let mut documents = Vec::new();
    let mut open: Vec<OpenCollection> = Vec::new();
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let mut copy = |node: &Node, depth: usize, place: &Place| {
        let (weight, height) = node.measure();
        copy_budget = copy_budget.checked_sub(weight).ok_or_else(|| {
            Problem::new(
                "aliases expand past the size limit",
                "write the values out, with fewer aliases",
            )
            .at(place)
        })?;
        check_depth(depth + height, place).map(|()| node.clone())
    };
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            Problem::new(format!("not valid YAML or JSON: {}", error.info()), SYNTAX_HINT)
                .at(&place_of(error.marker()))
        })?;
        let place = place_of(&span.start);
        let is_map = matches!(event, Event::MappingStart { .. });
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. })
                    && tag.is_none_or(|tag| tag.suffix() != "str");
                (
                    Node { place, value: Value::Scalar { text: value.into_owned(), plain } },
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => {
                let inside_itself =
                    || Problem::new("an alias refers to itself", "write the value out").at(&place);
                (copy(anchors.get(&anchor_id).ok_or_else(inside_itself)?, open.len(), &place)?, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                check_depth(open.len() + 1, &place)?;
                open.push(OpenCollection {
                    place,
                    anchor: anchor_id,
                    is_map,
                    children: Vec::new(),
                });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(done) = open.pop() else { continue };
                let value =
                    if done.is_map { pair_up(done.children)? } else { Value::List(done.children) };
                (Node { place: done.place, value }, done.anchor)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, copy(&node, 0, &node.place)?);
        }
        open.last_mut().map_or(&mut documents, |parent| &mut parent.children).push(node);
    }
    Ok(documents)
}

fn place_of(marker: &Marker) -> Place {
    Place { line: marker.line(), column: marker.col(), origin: None }
}

fn check_depth(depth: usize, place: &Place) -> Result<(), Problem> {
    if depth > MAX_DEPTH {
        return Err(Problem::new(
            format!("nested deeper than {MAX_DEPTH} levels"),
            "flatten the document",
        )
        .at(place));
    }
    Ok(())
}

/// Pairs keys with values, refusing repeats and expanding `<<` merges.
fn pair_up(children: Vec<Node>) -> Result<Value, Problem> {
    let mut entries = Vec::new();
    let mut merged = Vec::new();
    let mut seen = HashSet::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let Some(name) = key.text() else {
            return Err(Problem::new("a key must be plain text", "quote it if it holds braces")
                .at(&key.place));
        };
        if !seen.insert(name.to_owned()) {
            return Err(Problem::new(
                format!("the key `{name}` is repeated"),
                "keep only one of them",
            )
            .at(&key.place));
        }
        match value.value {
            Value::List(maps) if name == "<<" => merged.extend(maps),
            _ if name == "<<" => merged.push(value),
            _ => entries.push((key, value)),
        }
    }
    for source in merged {
        let Value::Map(inherited) = source.value else {
            return Err(
                Problem::new("`<<` merges maps only", "point the alias at a map").at(&source.place)
            );
        };
        entries.extend(
            inherited
                .into_iter()
                .filter(|(key, _)| seen.insert(key.text().unwrap_or_default().to_owned())),
        );
    }
    Ok(Value::Map(entries))
}
