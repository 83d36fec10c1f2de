//! The requests by which an application stores a key, gives it back and forgets it.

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
];
pub const DELETE: &[Key] =
    &[key("method", METHODS, Default("DELETE"), "The request's method."), PATH, BODY];

#[derive(Clone, Serialize, Deserialize)]
pub struct Routes {
    pub write: Route,
    pub read: Route,
    pub delete: Route,
    pub contains: Option<String>,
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
    Some(Routes { write, read, delete, contains: node.at("read").optional("contains") })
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
