//! The requests by which an application stores a key, gives it back and forgets it.

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::plan::config::keys::ensure;
use crate::plan::config::shape::Need::{Default, Optional, Required};
use crate::plan::config::shape::{Key, Shape, key};
use crate::plan::config::yaml::{Node, Report};

/// The placeholder for a probe's key.
const SLOT: &str = "{key}";

const METHODS: Shape = Shape::Choice(&["GET", "POST", "PUT", "PATCH", "DELETE"]);
const PATH: Key = key(
    "path",
    Shape::Checked("a URL's path", |text| {
        let is_valid = fill(text, "key").parse::<http::uri::PathAndQuery>().is_ok();
        ensure(
            text.starts_with('/') && is_valid,
            "a path starts with `/`, and has `%20` for a space",
        )
    }),
    Required,
    "With its query. `{key}` is filled in; put the path in quotes.",
);
const BODY: Key =
    key("body", Shape::Anything, Optional, "The request's body. `{key}` is filled in.");

pub const WRITE: &[Key] =
    &[key("method", METHODS, Default("PUT"), "The request's method."), PATH, BODY];
pub const READ: &[Key] = &[
    key("method", METHODS, Default("GET"), "The request's method."),
    PATH,
    BODY,
    key(
        "contains",
        Shape::Text,
        Optional,
        "Text without which a response says that the key is missing. `{key}` is filled in.",
    ),
    key(
        "count",
        Shape::Checked("a regular expression", |text| {
            let found =
                Regex::new(&fill(text, "key")).map_err(|_| "it is not a regular expression")?;
            ensure(
                found.captures_len() > 1,
                r"it has no group; put the number in brackets, as in (\d+)",
            )
        }),
        Optional,
        "Its first group finds in the response how many times the key was applied. `{key}` is filled in.",
    ),
];
pub const DELETE: &[Key] =
    &[key("method", METHODS, Default("DELETE"), "The request's method."), PATH, BODY];

#[derive(Clone, Serialize, Deserialize)]
pub struct Routes {
    pub write: Route,
    pub read: Route,
    pub delete: Route,
    pub contains: Option<String>,
    pub count: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    pub method: String,
    pub path: String,
    pub body: Option<String>,
}

/// A key has only letters, digits, `_` and `-`, so it needs no quoting in a path or a body.
pub fn fill(template: &str, key: &str) -> String {
    template.replace(SLOT, key)
}

pub fn read(node: &Node, report: &mut Report) -> Option<Routes> {
    node.pairs(["write", "read"], report);
    if let (Some(delete), None) = (node.entry("delete"), node.entry("write")) {
        report.add(&delete.span, "`delete` needs `write` and `read`", "");
    }
    let [write, read, delete] = ["write", "read", "delete"].map(|name| route(node, name, report));
    let (write, read) = (write?, read?);
    let usual = || Route { method: "DELETE".into(), ..read.clone() };
    let delete = delete.unwrap_or_else(usual);
    let [contains, count] = ["contains", "count"].map(|key| node.at("read").optional(key));
    Some(Routes { write, read, delete, contains, count })
}

fn route(target: &Node, name: &str, report: &mut Report) -> Option<Route> {
    let entry = target.entry(name)?;
    let node = &entry.node;
    let route =
        Route { method: node.get("method"), path: node.get("path"), body: node.optional("body") };
    let has_slot = route.body.iter().chain([&route.path]).any(|text| text.contains(SLOT));
    // An empty path has been reported already.
    if !has_slot && !route.path.is_empty() {
        let help =
            "put it in the path or the body; without it, one write cannot be told from another";
        report.add(&entry.span, format!("`{name}` has no `{SLOT}`"), help);
    }
    Some(route)
}

/// A `read.count`. It is compiled once, unless it depends on the key.
pub struct Counter {
    pattern: String,
    fixed: Option<Regex>,
}

impl Counter {
    pub fn new(pattern: &str) -> Self {
        Self {
            pattern: pattern.into(),
            fixed: Regex::new(pattern).ok().filter(|_| !pattern.contains(SLOT)),
        }
    }

    pub fn count(&self, key: &str, body: &[u8]) -> Option<u64> {
        let own =
            self.fixed.is_none().then(|| Regex::new(&fill(&self.pattern, key)).ok()).flatten();
        let found = self.fixed.as_ref().or(own.as_ref())?.captures(body)?;
        str::from_utf8(found.get(1)?.as_bytes()).ok()?.trim().parse().ok()
    }
}
