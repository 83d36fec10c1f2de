//! Turns YAML into JSON that has each value on the line where the YAML had it. One reader then
//! serves both formats, and its errors point at the user's own line.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned};

use super::ReadError;

/// Custom resource definitions nest about half as deep.
const MOST_DEPTH: usize = 100;
const MOST_ALIASES: usize = 50_000;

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
        // Charts often repeat a label, and kubectl takes the last.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_booleans: true,
        emit_comments: false,
        with_snippet: false,
    };
    let documents = serde_saphyr::from_multiple_with_options::<Document>(text, options);
    let documents = documents.map_err(|error| failure(file, &error))?;
    Ok(documents.into_iter().map(|Document(line, json)| (line, json)).collect())
}

/// A YAML error, with its file and line.
pub fn failure(file: &str, error: &serde_saphyr::Error) -> ReadError {
    let line = error.location().map(|location| location.line() as usize);
    let message =
        error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
    ReadError::new(file, line, message)
}

/// Converted as soon as it is read, so that only one document's tree is ever held.
struct Document(usize, String);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let root = Node::deserialize(from)?;
        let mut json = String::new();
        root.write(&mut json, &mut { root.line });
        Ok(Self(root.line, json))
    }
}

impl Node {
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
                json.push('{');
                for (at, (key, value)) in entries.iter().enumerate() {
                    json.extend((at > 0).then_some(','));
                    json.extend([key, ":"]);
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
        let mut entries = IndexMap::new();
        while let Some(key) = mapping.next_key::<String>()? {
            entries.insert(Value::from(key).to_string(), mapping.next_value()?);
        }
        Ok(Content::Mapping(entries.into_iter().collect()))
    }
}
