//! Turns YAML into JSON that has each value on the line where the YAML had it. One reader then
//! serves both formats, and its errors point at the user's own line.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned};

use super::ReadError;

/// The nesting limit: about twice the depth of a custom resource definition.
const MOST_DEPTH: usize = 100;
const MOST_ALIASES: usize = 50_000;
/// The limit on alias expansion grows with the file's size, so that a small YAML bomb fails fast.
const FEWEST_REPLAYED: usize = 20_000;
const MOST_REPLAYED: usize = 1_000_000;

struct Node {
    line: usize,
    content: Content,
}

enum Content {
    Scalar(String),
    Sequence(Vec<Node>),
    Mapping(Vec<(String, Node)>),
}

/// Each document's first line, and its JSON.
pub fn to_json(file: &str, text: &str) -> Result<Vec<(usize, String)>, ReadError> {
    // The file's size is limited already, and only nesting and aliases can multiply the work.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MOST_DEPTH,
            max_aliases: MOST_ALIASES,
            max_merge_keys: MOST_ALIASES,
            enforce_alias_anchor_ratio: false,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
        },
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: (FEWEST_REPLAYED + 10 * text.len()).min(MOST_REPLAYED),
        },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_booleans: true,
        emit_comments: false,
        with_snippet: false,
    };
    let documents = serde_saphyr::from_multiple_with_options::<Document>(text, options);
    let documents = documents.map_err(|error| failure(file, &error))?;
    let mut all = Vec::new();
    for Document(objects) in documents {
        all.extend(objects.map_err(|line| {
            let message = "a second object starts here, and kubectl would apply only the last; \
                put a line with --- above it";
            ReadError::new(file, Some(line), message)
        })?);
    }
    Ok(all)
}

/// A YAML error, with its file and line.
pub fn failure(file: &str, error: &serde_saphyr::Error) -> ReadError {
    let line = error.location().map(|location| location.line() as usize);
    let message =
        error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
    if message.contains("total_replayed_events") {
        return ReadError::new(
            file,
            line,
            "its aliases expand past the limit for a file of its size",
        );
    }
    ReadError::new(file, line, message)
}

/// Converted as soon as it is read, so that only one document's tree is ever held. The error is
/// the line of a second object.
struct Document(Result<Vec<(usize, String)>, usize>);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let json = |root: Node| {
            let mut json = String::new();
            root.write(&mut json, &mut { root.line });
            (root.line, json)
        };
        Ok(Self(
            Node::deserialize(from)?.split().map(|roots| roots.into_iter().map(json).collect()),
        ))
    }
}

impl Node {
    /// `kubectl get -o yaml` outputs joined without `---` parse as one mapping with repeated keys. This
    /// splits them again if they are Lists; otherwise it returns the second object's line as an error.
    fn split(self) -> Result<Vec<Self>, usize> {
        let Content::Mapping(entries) = self.content else { return Ok(vec![self]) };
        let times =
            |key: &str| entries.iter().filter(|(own, _)| own.trim_matches('"') == key).count();
        let (has_list, is_joined) = (times("items") > 0, times("kind") > 1);
        if !is_joined || !(has_list || times("metadata") > 1) {
            return Ok(vec![Self { line: self.line, content: Content::Mapping(entries) }]);
        }
        let mut roots = vec![(self.line, IndexMap::new())];
        for (key, value) in entries {
            if roots.last().is_some_and(|(_, own)| own.contains_key(&key)) {
                roots.push((value.line, IndexMap::new()));
            }
            roots.last_mut().map(|(_, own)| own.insert(key, value));
        }
        if !has_list {
            return Err(roots[1].0);
        }
        let root = |(line, own)| Self { line, content: Content::Mapping(Vec::from_iter(own)) };
        Ok(roots.into_iter().map(root).collect())
    }

    fn write(&self, json: &mut String, line: &mut usize) {
        json.extend((*line..self.line).map(|_| '\n'));
        *line = self.line.max(*line);
        match &self.content {
            Content::Scalar(scalar) => json.push_str(scalar),
            Content::Sequence(items) => {
                json.push('[');
                for (at, item) in items.iter().enumerate() {
                    json.extend((at > 0).then_some(','));
                    item.write(json, line);
                }
                json.push(']');
            }
            Content::Mapping(entries) => {
                // Charts often repeat a label, and kubectl takes the last.
                let entries: IndexMap<_, _> =
                    entries.iter().map(|(key, value)| (key, value)).collect();
                json.push('{');
                for (at, (key, value)) in entries.iter().enumerate() {
                    json.extend((at > 0).then_some(','));
                    json.extend([key.as_str(), ":"]);
                    value.write(json, line);
                }
                json.push('}');
            }
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content>::deserialize(from)?;
        Ok(Self { line: spanned.referenced.line() as usize, content: spanned.value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(AnyContent)
    }
}

struct AnyContent;

fn scalar<E>(value: impl Into<Value>) -> Result<Content, E> {
    Ok(Content::Scalar(value.into().to_string()))
}

impl<'de> Visitor<'de> for AnyContent {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<Content, E> {
        scalar(())
    }

    fn visit_none<E: Error>(self) -> Result<Content, E> {
        scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Content, E> {
        scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Content, E> {
        scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Content, E> {
        scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Content, E> {
        scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Content, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Content, A::Error> {
        let items = std::iter::from_fn(|| sequence.next_element().transpose());
        items.collect::<Result<_, _>>().map(Content::Sequence)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Content, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = mapping.next_key::<String>()? {
            entries.push((Value::from(key).to_string(), mapping.next_value()?));
        }
        Ok(Content::Mapping(entries))
    }
}
