//! YAML as a tree that keeps each node's place and each scalar's spelling.
//!
//! Serde would stop at the first mistake and turn `1.10` into `1.1`, so this reads parser events.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError};

use crate::model::text::{LEFT_OUT, is_name_like};
use crate::plan::input::{Excerpt, Problem, ProblemKind, SHOWN, Source};

const MAX_EVENTS: usize = 20_000;
const MAX_DEPTH: usize = 32;
/// Limits the size with aliases expanded. A node counts as its text's length plus `NODE_WEIGHT`.
const MAX_WEIGHT: usize = 4 << 20;
const NODE_WEIGHT: usize = 40;

/// A byte range in the source.
pub type Span = Range<usize>;

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub span: Span,
    pub value: Value,
}

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<Pair>),
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub key: String,
    /// The key's position.
    pub span: Span,
    pub node: Node,
}

static NULL: Node = Node { span: 0..0, value: Value::Null };

impl Node {
    pub fn entries(&self) -> &[Pair] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn entry(&self, key: &str) -> Option<&Pair> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    /// The value of a key, which is null if there is none.
    pub fn at(&self, key: &str) -> &Node {
        self.entry(key).map_or(&NULL, |entry| &entry.node)
    }

    /// Returns the node's weight (see `MAX_WEIGHT`) and depth.
    fn size(&self) -> (usize, usize) {
        let entries = self.entries().iter().map(|entry| (entry.key.len(), &entry.node));
        let children = entries.chain(self.items().iter().map(|item| (0, item)));
        children.fold((NODE_WEIGHT + self.text().map_or(0, str::len), 1), |sum, (key, child)| {
            let (weight, depth) = child.size();
            (sum.0 + key + weight, sum.1.max(depth + 1))
        })
    }
}

/// Collects the config's problems. Any value may be a secret under a misspelt key, so an excerpt hides every
/// value except the marked one, which it shows only if that looks like a name.
pub struct Report<'a> {
    pub source: &'a Source,
    pub problems: Vec<Problem>,
    /// Where the values are, in order.
    values: Vec<Span>,
    /// The keys and values that no problem may quote, by where they start.
    unquotable: HashMap<usize, String>,
}

impl<'a> Report<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, problems: Vec::new(), values: Vec::new(), unquotable: HashMap::new() }
    }

    /// Keeps problems from quoting the key or value that is here.
    pub fn never_quote(&mut self, span: &Span, text: &str) {
        if !span.is_empty() {
            self.unquotable.insert(span.start, text.into());
        }
    }

    pub fn add(&mut self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        let (line, mut from) = self.source.locate(span.start);
        let mut message = message.into();
        let hidden = self.unquotable.get(&span.start);
        if let Some(text) = hidden {
            message = message.replace(&format!("{text}`"), &format!("{LEFT_OUT}`"));
        }
        let mut problem = Problem::new(ProblemKind::Config, &self.source.name, line, message);
        let help = help.into();
        if !help.is_empty() {
            problem = problem.with_help(help);
        }
        if self.problems.len() <= SHOWN && !span.is_empty() {
            let text = &self.source.text;
            let end_of_line = from + self.source.line(line).trim_end().len();
            let mut before = String::new();
            for value in self.values.iter().take_while(|value| value.start < span.start) {
                if value.end > from {
                    before.extend([&text[from..value.start.max(from)], "…"]);
                    from = value.end.min(span.start);
                }
            }
            before += &text[from..span.start];
            let end = span.end.min(end_of_line).max(span.start);
            let after = match text.get(end..end_of_line).unwrap_or_default() {
                rest if rest.chars().all(|c| ":]} ".contains(c)) => rest,
                rest if rest.starts_with(':') => ": …",
                _ => " …",
            };
            let marked = if hidden.is_some() { LEFT_OUT } else { &text[span.start..end] };
            problem = problem.showing(Excerpt::new(&before, marked, after));
        }
        self.problems.push(problem);
    }
}

/// Parses the report's source. Invalid YAML is reported, and yields a null node.
pub fn parse(report: &mut Report) -> Node {
    let mut events = Vec::new();
    for event in Parser::new_from_str(&report.source.text) {
        match event {
            Ok((_, span)) if events.len() > MAX_EVENTS => {
                let message = "the config is over the limit of 20,000 keys and values";
                let problem = Problem::new(
                    ProblemKind::Config,
                    &report.source.name,
                    span.start.line(),
                    message,
                );
                report.problems.push(problem);
                return Node::default();
            }
            Ok((event, span)) => events.push((event, span.byte_range().unwrap_or_default())),
            Err(error) => {
                report.problems.push(not_yaml(report.source, &error));
                return Node::default();
            }
        }
    }
    events.retain(|(event, _)| {
        event.is_node() || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })
    });
    let mut reader =
        Reader { events: events.into_iter(), anchors: HashMap::new(), weight: 0, report };
    let tree = reader.document();
    report.values.sort_by_key(|span| span.start);
    tree.unwrap_or_else(|(span, message)| {
        report.add(&(span.start..span.start), message, "");
        Node::default()
    })
}

/// The line is not quoted, because there is no telling which part of it is a secret.
fn not_yaml(source: &Source, error: &ScanError) -> Problem {
    let (line, column) = (error.marker().line(), error.marker().col() + 1);
    let message = format!("this is not YAML, at column {column}: {}", error.info());
    let problem = Problem::new(ProblemKind::Config, &source.name, line, message);
    let text = source.line(line);
    if text.contains('\u{a0}') {
        problem.with_help("the line has a non-breaking space; type a plain one")
    } else if text.trim_start_matches(' ').starts_with('\t') {
        problem.with_help("indent with plain spaces, not tabs")
    } else {
        problem
    }
}

type Fatal = (Span, &'static str);

struct Reader<'a, 'b> {
    events: std::vec::IntoIter<(Event<'a>, Span)>,
    anchors: HashMap<usize, Node>,
    weight: usize,
    report: &'b mut Report<'a>,
}

impl Reader<'_, '_> {
    fn document(&mut self) -> Result<Node, Fatal> {
        let mut tree = Node::default();
        while let Some(node) = self.node(0)? {
            match (tree.is_null(), node.is_null()) {
                (true, _) => tree = node,
                (false, true) => {}
                (false, false) => return Err((node.span, "the config must be one YAML document")),
            }
        }
        Ok(tree)
    }

    /// The next node, or `None` at the end of the list or map that is open.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Fatal> {
        const TOO_DEEP: &str = "the config is nested past the limit of 32 levels";
        let Some((event, span)) = self.events.next() else { return Ok(None) };
        if depth > MAX_DEPTH {
            return Err((span, TOO_DEEP));
        }
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err((span, "YAML tags are not supported; quote a value that starts with `!`"));
        }
        let value = match &event {
            Event::Scalar { value, style, .. } => match (&**value, style) {
                ("" | "~" | "null" | "Null" | "NULL", ScalarStyle::Plain { .. }) => Value::Null,
                (text, ScalarStyle::Plain { .. }) if text.contains('\u{a0}') => {
                    return Err((
                        span,
                        "YAML reads a non-breaking space as text; type a plain one",
                    ));
                }
                (text, ScalarStyle::Plain { .. }) if text.starts_with(['“', '‘', '„']) => {
                    return Err((span, "YAML reads curly quotes as text; type straight ones"));
                }
                (text, _) => Value::Text(text.into()),
            },
            Event::Alias { anchor_id, .. } => match self.anchors.get(anchor_id) {
                Some(node) => node.value.clone(),
                None => return Err((span, "an alias cannot stand inside its own anchor")),
            },
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(item) = self.node(depth + 1)? {
                    self.hide(&item);
                    items.push(item);
                }
                Value::List(items)
            }
            Event::MappingStart { .. } => Value::Map(self.entries(depth + 1)?),
            _ => return Ok(None),
        };
        let node = Node { span, value };
        if let Some(text) = node.text().filter(|text| !is_name_like(text)) {
            self.report.never_quote(&node.span, text);
        }
        let anchor = event.anchor_id().filter(|&id| id != 0 && !event.is_alias());
        if event.is_alias() || anchor.is_some() {
            let (weight, below) = node.size();
            self.weight += weight;
            if self.weight > MAX_WEIGHT {
                return Err((node.span, "the config's aliases expand past the limit of 4 MiB"));
            } else if depth + below > MAX_DEPTH {
                return Err((node.span, TOO_DEEP));
            }
        }
        self.anchors.extend(anchor.map(|id| (id, node.clone())));
        Ok(Some(node))
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Pair>, Fatal> {
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(Node { span, value }) = self.node(depth)? {
            let Value::Text(key) = value else {
                return Err((span, "a key must be text; quote a value that starts with `{`"));
            };
            let node = self.node(depth)?.unwrap_or_default();
            self.hide(&node);
            if node.is_null() || !is_name_like(&key) {
                // `{password:hunter2}` is one key with no value.
                self.report.values.push(span.clone());
            }
            if key == "<<" && node.text().is_none() {
                merged.extend(
                    [&node].into_iter().chain(node.items()).flat_map(Node::entries).cloned(),
                );
            } else if seen.insert(key.clone()) {
                entries.push(Pair { key, span, node });
            } else {
                let name = key.split([':', '=']).next().filter(|name| is_name_like(name));
                let name = name.unwrap_or(LEFT_OUT);
                self.report.add(&(span.start..span.start), format!("`{name}` is given twice"), "");
            }
        }
        entries.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone())));
        Ok(entries)
    }

    fn hide(&mut self, node: &Node) {
        if node.text().is_some() {
            self.report.values.push(node.span.clone());
        }
    }
}
