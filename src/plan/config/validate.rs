//! Validates the YAML tree against the keys. The result has its defaults filled in, and is null wherever a
//! problem was reported.

use super::keys::SECRET;
use super::shape::{Key, Need, Shape};
use super::yaml::{Node, Pair, Report, Span, Value};
use crate::model::text::{LEFT_OUT, is_name_like};
use crate::plan::input::{did_you_mean, existing, hint, nearest, positive_duration};

const SECRET_HELP: &str = "write `{env: VARIABLE}` or `{secret: namespace/name, key: KEY}`";

pub fn root(tree: Node, keys: &Shape, report: &mut Report) -> Node {
    let (source, place) = (
        report.source,
        Place { name: "the config".into(), span: tree.span.start..tree.span.start },
    );
    let mut validator = Validator { report, dir: source.dir() };
    let empty = || Node { span: 0..0, value: Value::Map(Vec::new()) };
    match validator.check(if tree.is_null() { empty() } else { tree }, keys, &place) {
        valid if valid.is_null() => validator.check(empty(), keys, &place),
        valid => valid,
    }
}

/// The key of a value. Shape errors point at the key, because the value may be a secret.
struct Place {
    name: String,
    span: Span,
}

impl Place {
    fn of(entry: &Pair) -> Self {
        let key = if is_name_like(&entry.key) { &entry.key } else { LEFT_OUT };
        Self { name: format!("`{key}`"), span: entry.span.clone() }
    }
}

struct Validator<'a, 'b> {
    report: &'b mut Report<'a>,
    dir: std::path::PathBuf,
}

impl Validator<'_, '_> {
    fn check(&mut self, node: Node, shape: &Shape, place: &Place) -> Node {
        let Node { span, value } = node;
        let value = match (shape, value) {
            (Shape::Object(keys), Value::Map(entries)) => self.object(entries, keys, place),
            (Shape::Secret | Shape::TextOrSecret, Value::Map(entries)) => {
                self.secret(entries, place)
            }
            (Shape::Secret, Value::Text(_)) => self.refuse(
                place,
                "is a secret, which must not be written in this file",
                SECRET_HELP,
            ),
            (Shape::Values, values @ Value::Map(_)) => values,
            (Shape::Map(shape), Value::Map(entries)) => Value::Map(
                entries.into_iter().filter_map(|entry| self.entry(entry, shape)).collect(),
            ),
            (Shape::Command, Value::List(items)) if !items.is_empty() => {
                self.list(items, &Shape::Anything, place)
            }
            (Shape::Command, _) => {
                let help = "write it as `[program, argument, …]`; there is no shell";
                self.refuse(place, "must be a list of arguments", help)
            }
            (Shape::List(shape), Value::List(items)) => self.list(items, shape, place),
            (Shape::List(shape), value) => {
                self.list(vec![Node { span: span.clone(), value }], shape, place)
            }
            (Shape::Object(_) | Shape::Map(_) | Shape::Values, _) => {
                let help = "write `key: value`, with a space after the colon, or `{}` for none";
                self.refuse(place, &format!("must be {}", shape.describe()), help)
            }
            (_, Value::Text(text)) => self.scalar(text, &span, shape, place),
            (Shape::Anything, _) => self.refuse(place, "must be text", "put it in quotes"),
            _ => self.refuse(place, &format!("must be {}", shape.describe()), ""),
        };
        Node { span, value }
    }

    fn refuse(&mut self, place: &Place, what: &str, help: &str) -> Value {
        self.report.add(&place.span, format!("{} {what}", place.name), help);
        Value::Null
    }

    fn list(&mut self, items: Vec<Node>, shape: &Shape, place: &Place) -> Value {
        let items = items.into_iter().map(|item| {
            let span = if matches!(item.value, Value::Map(_)) {
                item.span.start..item.span.start
            } else {
                place.span.clone()
            };
            self.check(item, shape, &Place { name: format!("an item of {}", place.name), span })
        });
        Value::List(items.collect())
    }

    fn entry(&mut self, entry: Pair, shape: &Shape) -> Option<Pair> {
        if self.lacks_space(&entry) {
            return None;
        }
        let place = Place::of(&entry);
        Some(Pair { node: self.check(entry.node, shape, &place), ..entry })
    }

    /// Reports `{password:hunter2}`, which YAML reads as one key, without quoting it.
    fn lacks_space(&mut self, entry: &Pair) -> bool {
        let cut = entry.key.split_once(|c: char| c == ':' || c == '=' || c.is_whitespace());
        let Some((name, _)) = cut.filter(|_| entry.node.is_null()) else { return false };
        let at = entry.span.start..entry.span.start;
        let is_word =
            name.len() < 25 && name.chars().all(|c| c.is_alphabetic() || "-_".contains(c));
        let name = if is_word { name } else { LEFT_OUT };
        self.report.add(&at, format!("`{name}` must be followed by a colon and a space"), "");
        true
    }

    fn object(&mut self, entries: Vec<Pair>, keys: &[Key], place: &Place) -> Value {
        let names = || keys.iter().map(|key| key.name);
        let mut valid = Vec::new();
        // A key that is there but misspelt is not also reported as missing.
        let mut misspelt = Vec::new();
        let mut has_literal = false;
        for entry in entries {
            match keys.iter().find(|key| key.name == entry.key) {
                // Allow a section whose lines are all commented out. An empty `tls:` would silently mean no
                // TLS.
                Some(
                    Key { need: Need::Section, .. }
                    | Key {
                        shape: Shape::List(_) | Shape::Map(_) | Shape::Values,
                        need: Need::Optional,
                        ..
                    },
                ) if entry.node.is_null() => {}
                Some(key) => {
                    has_literal |=
                        matches!(key.shape, Shape::Secret) && entry.node.text().is_some();
                    valid.extend(self.entry(entry, &key.shape));
                }
                // This is the `two` of `{password: one,two}`, which is part of a secret.
                None if has_literal && entry.node.is_null() => {}
                None if self.lacks_space(&entry) => {
                    misspelt.extend(names().filter(|name| entry.key.starts_with(name)))
                }
                None => {
                    misspelt.extend(nearest(&entry.key, names()));
                    self.unknown(&entry, keys, place);
                }
            }
        }
        let is_given = |valid: &[Pair], key: &Key| valid.iter().any(|entry| entry.key == key.name);
        let choices: Vec<_> = keys.iter().filter(|key| key.need == Need::OneOf).collect();
        let chosen = choices.iter().filter(|key| is_given(&valid, key)).count();
        let excused = choices.iter().any(|key| misspelt.contains(&key.name));
        if chosen > 1 || (chosen == 0 && !choices.is_empty() && !excused) {
            let names: Vec<_> = choices.iter().map(|key| key.name).collect();
            self.refuse(place, &format!("needs exactly one of: {}", names.join(", ")), "");
        }
        for key in keys {
            let value = match key.need {
                _ if is_given(&valid, key) => continue,
                Need::Default(text) => Value::Text(text.into()),
                Need::Section => Value::Map(Vec::new()),
                Need::Required if !misspelt.contains(&key.name) => {
                    self.refuse(place, &format!("needs `{}`", key.name), "");
                    continue;
                }
                _ => continue,
            };
            let entry = Pair { key: key.name.into(), span: 0..0, node: Node { span: 0..0, value } };
            valid.extend(self.entry(entry, &key.shape));
        }
        Value::Map(valid)
    }

    fn unknown(&mut self, entry: &Pair, keys: &[Key], place: &Place) {
        let names = keys.iter().map(|key| key.name);
        let holds_it = |key: &&Key| matches!(key.shape, Shape::Object(inner) if inner.iter().any(|key| key.name == entry.key));
        let parents: Vec<_> = keys.iter().filter(holds_it).map(|key| key.name).collect();
        let near = nearest(&entry.key, names.clone());
        // In braces, a comma cuts a value in two, and YAML reads the rest as a key with no colon.
        let rest = self.report.source.text.get(entry.span.end..).unwrap_or_default();
        if near.is_none() && !rest.trim_start().starts_with(':') {
            self.report.never_quote(&entry.span, &entry.key);
        }
        let help = match near {
            _ if !parents.is_empty() => format!("indent it under `{}`", parents.join("` or `")),
            Some(name) => did_you_mean(name),
            None => hint(&entry.key, names),
        };
        self.report.add(&entry.span, format!("{} has no key `{}`", place.name, entry.key), help);
    }

    /// Checks a secret's reference. Errors quote none of it, since a malformed one may be the secret.
    fn secret(&mut self, entries: Vec<Pair>, place: &Place) -> Value {
        let mut unseen = Report::new(self.report.source);
        let value =
            Validator { report: &mut unseen, dir: self.dir.clone() }.object(entries, SECRET, place);
        let node = Node { span: 0..0, value };
        let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if unseen.problems.is_empty()
            && node.at("secret").is_null() == node.at("key").is_null()
            && node.at("env").text().is_none_or(is_variable)
        {
            return node.value;
        }
        self.refuse(place, "does not say where its secret is", SECRET_HELP)
    }

    fn scalar(&mut self, text: String, span: &Span, shape: &Shape, place: &Place) -> Value {
        let free = matches!(shape, Shape::Anything | Shape::TextOrSecret);
        if !free && text.trim().is_empty() {
            return self.refuse(place, "is empty", "");
        }
        // Errors quote paths, but not other long text, which may be a misplaced password.
        if !matches!(shape, Shape::Path) && text.len() > 6 && !text.contains('/') {
            self.report.never_quote(span, &text);
        }
        let outcome = match shape {
            Shape::Checked(_, check) => check(&text).map(|()| text),
            Shape::Choice(choices) => {
                match choices.iter().find(|c| c.eq_ignore_ascii_case(&text)) {
                    Some(choice) => Ok(choice.to_string()),
                    None => Err(hint(&text, choices.iter().copied())),
                }
            }
            Shape::Bool => match &*text.to_lowercase() {
                "true" | "yes" | "on" => Ok("true".into()),
                "false" | "no" | "off" => Ok("false".into()),
                _ => Err("write true or false".into()),
            },
            Shape::Integer(range) if !text.parse().is_ok_and(|number| range.contains(&number)) => {
                Err(format!("write {}", shape.describe()))
            }
            Shape::Duration => positive_duration(&text).map(|_| text),
            Shape::Path => existing(&self.dir, &text).map(|_| text),
            _ => Ok(text),
        };
        outcome.map(Value::Text).unwrap_or_else(|why| {
            self.report.add(span, format!("{} is not valid: {why}", place.name), "");
            Value::Null
        })
    }
}
