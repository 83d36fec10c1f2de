//! The keys as a JSON Schema for editors, and as the reference in `docs/config.md`.

use serde_json::{Value, json};

use super::keys::{CORES, SECRET, SIZE_OR_FALSE};
use super::shape::{Key, Need, Shape};

/// The JSON Schema of `zonefall.yaml`.
pub(crate) fn json_schema(keys: &Shape) -> String {
    let mut root = schema(keys);
    root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    root["title"] = json!("zonefall.yaml");
    root["definitions"] = json!({"secret": object(SECRET)});
    root["definitions"]["secret"]["dependencies"] = json!({"secret": ["key"], "key": ["secret"]});
    root.sort_all_objects();
    format!("{root:#}\n")
}

fn schema(shape: &Shape) -> Value {
    let secret = json!({"$ref": "#/definitions/secret"});
    match shape {
        // YAML reads `version: 1.4` as a number, so allow one. zonefall keeps the text as written.
        Shape::Text | Shape::Anything => json!({"type": ["string", "number", "boolean"]}),
        Shape::Checked(CORES, _) => json!({"type": ["string", "number"]}),
        Shape::Checked(SIZE_OR_FALSE, _) => json!({"type": ["string", "boolean"]}),
        Shape::Checked(what, _) if what.contains("a number") => {
            json!({"type": ["string", "integer"]})
        }
        Shape::Checked(..) | Shape::Duration | Shape::Path => json!({"type": "string"}),
        Shape::Choice(choices) => {
            let numbers = choices.iter().filter_map(|text| Some(json!(text.parse::<i64>().ok()?)));
            json!({"enum": Vec::from_iter(choices.iter().map(|text| json!(text)).chain(numbers))})
        }
        Shape::Bool => json!({"type": "boolean"}),
        Shape::Integer(range) => {
            json!({"type": "integer", "minimum": range.start(), "maximum": range.end()})
        }
        Shape::List(item @ Shape::Object(_)) => json!({"type": "array", "items": schema(item)}),
        Shape::List(item) => {
            json!({"anyOf": [{"type": "array", "items": schema(item)}, schema(item)]})
        }
        Shape::Command => {
            json!({"type": "array", "items": schema(&Shape::Anything), "minItems": 1})
        }
        Shape::Map(value) => json!({"type": "object", "additionalProperties": schema(value)}),
        Shape::Values => json!({"type": "object"}),
        Shape::Secret => json!({"allOf": [secret]}),
        Shape::TextOrSecret => json!({"anyOf": [schema(&Shape::Anything), secret]}),
        Shape::Object(keys) => object(keys),
    }
}

fn object(keys: &[Key]) -> Value {
    let mut object = json!({"type": "object", "additionalProperties": false});
    for key in keys {
        let mut property = schema(&key.shape);
        property["description"] = json!(key.doc);
        if let Need::Default(text) = key.need {
            property["default"] = text.parse().unwrap_or_else(|_| json!(text));
        }
        object["properties"][key.name] = property;
    }
    let with = |need| keys.iter().filter(move |key| key.need == need).map(|key| key.name);
    let required: Vec<_> = with(Need::Required).map(Value::from).collect();
    let choices: Vec<_> = with(Need::OneOf).map(|name| json!({"required": [name]})).collect();
    for (field, list) in [("required", required), ("oneOf", choices)] {
        if !list.is_empty() {
            object[field] = list.into();
        }
    }
    object
}

/// Renders a Markdown table of keys for each object.
pub(crate) fn markdown(keys: &Shape) -> String {
    let mut objects = Vec::new();
    collect("", keys, &mut objects);
    let mut tables: Vec<_> = objects.iter().map(|(path, keys)| table(path, keys)).collect();
    tables.push(table("A secret's reference", SECRET));
    tables.join("\n")
}

fn collect<'a>(path: &str, shape: &'a Shape, objects: &mut Vec<(String, &'a [Key])>) {
    match shape {
        Shape::List(item) => collect(&format!("{path}[]"), item, objects),
        Shape::Map(value) => collect(&format!("{path}.NAME"), value, objects),
        Shape::Object(keys) => {
            // Every kind of target has the same `tls`, which is shown once.
            let title = match path.trim_start_matches('.') {
                "" => "The top level".into(),
                path if path.ends_with(".tls") => "`tls`".into(),
                path => format!("`{path}`"),
            };
            objects.retain(|(other, _)| *other != title);
            objects.push((title, keys));
            keys.iter()
                .for_each(|key| collect(&format!("{path}.{}", key.name), &key.shape, objects));
        }
        _ => {}
    }
}

fn table(title: &str, keys: &[Key]) -> String {
    let rows = keys.iter().map(|key| {
        let need = match key.need {
            Need::Optional | Need::Section => String::new(),
            Need::Required => " required".into(),
            Need::OneOf => " exactly one of these".into(),
            Need::Default(text) => format!(" `{text}`"),
        };
        format!("| `{}` | {} |{need} | {} |\n", key.name, key.shape.describe(), key.doc)
    });
    let head = "| Key | Value | Default | Meaning |\n| --- | --- | --- | --- |";
    format!("### {title}\n\n{head}\n{}", rows.collect::<String>())
}
