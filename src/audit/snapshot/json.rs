//! Reads objects out of JSON one at a time, building nothing for the parts that don't matter.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::ReadError;
use crate::audit::objects::{OBJECT_TYPES, Object, ObjectType, Origin};
use crate::audit::operators;
use crate::model::text::typos;

/// How deep lists may be inside lists.
const MOST_LISTS: usize = 8;

/// Whatever takes the objects.
pub trait Sink: FnMut(Object) {}
impl<F: FnMut(Object)> Sink for F {}

/// An object that is not yet parsed, and the kind that its list gives it.
pub struct Document<'a> {
    json: &'a str,
    kind: Option<String>,
}

#[derive(Deserialize)]
struct List<'a> {
    kind: String,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object")]
struct Head<'a> {
    kind: Option<String>,
    api_version: Option<String>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
}

impl<'a> List<'a> {
    /// The API server leaves the kind out of the items of a `PodList`.
    fn documents(self) -> Option<Vec<Document<'a>>> {
        let kind = Some(self.kind.strip_suffix("List")?).filter(|kind| !kind.is_empty());
        let document =
            |item: &'a RawValue| Document { json: item.get(), kind: kind.map(str::to_owned) };
        Some(self.items.into_iter().flatten().map(document).collect())
    }
}

/// Checks the syntax of one JSON value or of several, and splits them up.
pub fn documents(text: &str) -> serde_json::Result<Vec<Document<'_>>> {
    // The largest inputs are one list, which this splits in a single pass.
    if let Some(items) = serde_json::from_str(text).ok().and_then(List::documents) {
        return Ok(items);
    }
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    values.map(|value| Ok(Document { json: value?.get(), kind: None })).collect()
}

/// Parses the documents of one text in order, keeping count of the lines.
pub struct Reader<'a> {
    file: Arc<str>,
    /// The namespace for objects that name none.
    namespace: &'a str,
    text: &'a str,
    offset: usize,
    line: usize,
}

impl<'a> Reader<'a> {
    /// For a text that starts at `line` of a file.
    pub fn new(file: &str, namespace: &'a str, text: &'a str, line: usize) -> Self {
        Self { file: file.into(), namespace, text, offset: 0, line }
    }

    /// Hands over the objects of known kinds.
    pub fn read(
        &mut self,
        documents: &[Document<'a>],
        sink: &mut impl Sink,
    ) -> Result<(), ReadError> {
        documents.iter().try_for_each(|document| self.document(document, 0, sink))
    }

    /// The line on which a part of the text starts. Parts must come in order.
    fn line_of(&mut self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }

    /// Gives an error in `part` its file and line.
    pub fn error(&mut self, part: &str, prefix: &str, error: &serde_json::Error) -> ReadError {
        let line = self.line_of(part) + error.line().saturating_sub(1);
        ReadError::new(&self.file, Some(line), format!("{prefix}{}", cause(error)))
    }

    fn document(
        &mut self,
        document: &Document<'a>,
        depth: usize,
        sink: &mut impl Sink,
    ) -> Result<(), ReadError> {
        let json = document.json;
        let origin = Origin { line: self.line_of(json), file: self.file.clone() };
        let refuse = |message: &str| Err(ReadError::new(&origin.file, Some(origin.line), message));
        if depth > MOST_LISTS {
            return refuse(&format!("lists are nested deeper than the limit of {MOST_LISTS}"));
        }
        if json.starts_with('[') {
            let items = serde_json::from_str(json).map_err(|error| self.error(json, "", &error))?;
            return self.list(List { kind: "List".into(), items }, depth, sink);
        }
        let head: Option<Head> =
            serde_json::from_str(json).map_err(|error| self.error(json, "", &error))?;
        let Some(head) = head else { return Ok(()) };
        let Some(name) = head.kind.as_ref().or(document.kind.as_ref()) else {
            // A chart's folder also holds YAML that is no object, such as its values.
            let is_object = head.metadata.is_some() || head.items.is_some();
            return if is_object { refuse("this object has no `kind`") } else { Ok(()) };
        };
        let has_list = head.items.is_some_and(|items| items.get().starts_with('['));
        if name == "List" || (name.ends_with("List") && has_list) {
            let list = serde_json::from_str(json).map_err(|error| self.error(json, "", &error))?;
            return self.list(list, depth, sink);
        }
        let Some(kind) = known(name, head.api_version.as_deref()) else {
            let group = group(head.api_version.as_deref().unwrap_or_default());
            // Every other kind of this group is a workload, so this is one that was mistyped.
            if group == "apps" && name != "ControllerRevision" {
                return refuse(&format!("there is no kind `{name}` in the group apps"));
            }
            let is_near = |kind: &&ObjectType| typos(name, kind.name) <= 1 + kind.name.len() / 8;
            if let Some(kind) = OBJECT_TYPES
                .iter()
                .find(is_near)
                .filter(|_| head.metadata.is_some() && !operators::is_custom(group))
            {
                return refuse(&format!(
                    "there is no kind `{name}`; did you mean `{}`?",
                    kind.name
                ));
            }
            if head.metadata.is_some() && operators::may_run_pods(group, name) {
                let digest = digest(group, name, json);
                let digest = digest.map_err(|error| {
                    ReadError::new(
                        &origin.file,
                        Some(origin.line),
                        format!("in this {name}: {}", cause(&error)),
                    )
                })?;
                digest.into_iter().for_each(|digest| {
                    sink(settle(Some(self.namespace), digest, Some(origin.clone())))
                });
            }
            return Ok(());
        };
        if kind.name != name {
            return refuse(&format!("there is no kind `{name}`; did you mean `{}`?", kind.name));
        }
        let mut object = (kind.parse)(json)
            .map_err(|error| self.error(json, &format!("in this {name}: "), &error))?;
        if !object.meta().name.is_empty() {
            sink(settle(kind.namespaced.then_some(self.namespace), object, Some(origin)));
        } else if !head.metadata.is_some_and(|meta| meta.get().contains("\"generateName\"")) {
            return refuse(&format!("this {name} has no `metadata.name`"));
        }
        Ok(())
    }

    fn list(
        &mut self,
        list: List<'a>,
        depth: usize,
        sink: &mut impl Sink,
    ) -> Result<(), ReadError> {
        list.documents().iter().flatten().try_for_each(|item| self.document(item, depth + 1, sink))
    }
}

fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let message = text.rsplit_once(" at line ").map_or(&*text, |(message, _)| message);
    message.replace("expected u32", "expected a whole number, without quotes")
}

fn group(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

/// Digests a custom resource. One with no name is some program's config file, and is skipped.
fn digest(group: &str, kind: &str, json: &str) -> serde_json::Result<Option<Object>> {
    let digest = operators::digest(group, kind, &serde_json::from_str(json)?);
    let mut digest = Object::ZonefallDigest(serde_json::from_str(&digest.to_string())?);
    Ok((!digest.meta().name.is_empty()).then_some(digest))
}

/// Looks up a kind, checking the API group too: other groups reuse names such as `Service` and `Node`.
fn known(name: &str, api_version: Option<&str>) -> Option<&'static ObjectType> {
    let kind = OBJECT_TYPES.iter().find(|kind| kind.name.eq_ignore_ascii_case(name))?;
    // A custom group always has a dot in it.
    let foreign = |given| group(given).contains('.') && group(given) != group(kind.api_version);
    (!api_version.is_some_and(foreign)).then_some(kind)
}

/// Says where an object was read, and gives it a namespace if its kind has one and it names none.
pub fn settle(namespace: Option<&str>, mut object: Object, origin: Option<Origin>) -> Object {
    let may_drift = matches!(object, Object::Deployment(_) | Object::StatefulSet(_));
    let meta = object.meta();
    meta.origin = origin;
    if namespace.is_none() || meta.namespace.is_empty() {
        meta.namespace = namespace.unwrap_or_default().into();
    }
    if !may_drift {
        meta.managed_fields = Vec::new();
    }
    object
}
