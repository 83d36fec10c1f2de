//! One set of pods of a custom resource, read by its entry in the table.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::table::{Apart, Operator, Test};
use crate::audit::objects::{HOSTNAME, Labels, ZONE};

pub struct Part<'a> {
    resource: &'a Value,
    part: &'a Value,
    /// The name, or else the number, of each list item on the way to the part.
    path: Vec<String>,
}

impl<'a> Part<'a> {
    pub fn whole(resource: &'a Value) -> Self {
        Self { resource, part: &Value::Null, path: Vec::new() }
    }

    /// The parts that the entry's pointer leads to. Each list on the way gives one for each of its items.
    pub fn all(resource: &'a Value, operator: &Operator) -> Vec<Self> {
        let mut found = vec![Self { part: resource, ..Self::whole(resource) }];
        for key in operator.parts.split('/').skip(1) {
            let step = |Self { part, path, .. }: Self| match &part[key] {
                Value::Array(items) => {
                    Vec::from_iter(items.iter().enumerate().map(|(at, item)| {
                        let name =
                            item["name"].as_str().map_or_else(|| at.to_string(), String::from);
                        Self { resource, part: item, path: [&path[..], &[name]].concat() }
                    }))
                }
                Value::Null => Vec::new(),
                part => vec![Self { resource, part, path }],
            };
            found = found.into_iter().flat_map(step).collect();
        }
        // A count for the whole resource stands even if no part is listed.
        if found.is_empty()
            && operator.replicas.as_ref().is_some_and(|count| count.starts_with('/'))
        {
            found.push(Self::whole(resource));
        }
        found.retain(|part| operator.when.as_ref().is_none_or(|test| part.passes(test)));
        found
    }

    pub fn get(&self, pointer: &str) -> Option<&'a Value> {
        if let Some((list, rest)) = pointer.split_once('{') {
            let (name, field) = rest.split_once('}')?;
            let name = self.get(name)?;
            return self
                .get(list)?
                .as_array()?
                .iter()
                .find(|item| item["name"] == *name)?
                .pointer(field);
        }
        let found = match pointer.strip_prefix('.') {
            Some(pointer) => self.part.pointer(pointer),
            None => self.resource.pointer(pointer),
        };
        found.filter(|value| !value.is_null())
    }

    pub fn text(&self, recipe: &str) -> Option<String> {
        let piece = |piece: &str| match piece {
            "@path" => Some(self.path.join("-")),
            "@parent" => Some(self.path.split_last()?.1.join("-")),
            _ if !piece.starts_with(['/', '.']) => Some(piece.into()),
            _ => match self.get(piece)? {
                Value::Array(words) => {
                    let mut words = Vec::from_iter(words.iter().filter_map(Value::as_str));
                    words.sort_unstable();
                    Some(words.join("-"))
                }
                value => value.as_str().map(String::from),
            },
        };
        recipe.split('+').map(piece).collect()
    }

    pub fn labels(&self, recipes: &BTreeMap<String, String>) -> Labels {
        recipes.iter().filter_map(|(key, recipe)| Some((key, self.text(recipe)?))).collect()
    }

    pub fn passes(&self, test: &Test) -> bool {
        let passes =
            test.at.iter().find_map(|at| self.get(at)).map_or(test.absent, |value| match value {
                Value::Array(values) => values.iter().any(|one| test.is.contains(one)),
                value => test.is.contains(value),
            });
        passes != test.not && test.unless.iter().all(|other| !self.passes(other))
    }

    /// The spec of a StatefulSet that would run these pods.
    pub fn spec(&self, operator: &Operator, replicas: Value) -> Value {
        let claims = operator
            .claim
            .iter()
            .filter(|claim| claim.when.as_ref().is_none_or(|test| self.passes(test)));
        let claims = claims.map(|claim| {
            let class = claim.class.iter().find_map(|at| self.get(at));
            json!({"metadata": {"name": "data"}, "spec": {"storageClassName": class}})
        });
        json!({"replicas": replicas, "template": self.template(operator), "volumeClaimTemplates": Vec::from_iter(claims)})
    }

    fn template(&self, operator: &Operator) -> Value {
        let mut template = json!({});
        let pin = operator
            .zone
            .iter()
            .filter_map(|at| Some(("spec.nodeSelector", json!({ZONE: self.get(at)?}))));
        let copies =
            operator.copy.iter().filter_map(|(to, from)| Some((&**to, self.get(from)?.clone())));
        for (field, value) in copies.chain(pin) {
            merge(&mut template, field.rsplit('.').fold(value, |inner, key| json!({key: inner})));
        }
        let (marks, labels) = (self.labels(&operator.marks), self.labels(&operator.labels));
        let own: Labels = labels.iter().chain(marks.iter()).collect();
        merge(&mut template, json!({"metadata": {"labels": own}}));
        let votes = operator.votes.as_ref().map(|test| self.passes(test));
        // Voters make one quorum, whatever other roles they have.
        let role = operator
            .role
            .iter()
            .find_map(|recipe| self.text(recipe))
            .filter(|_| votes != Some(true));
        let container = json!({"name": role, "image": operator.image, "zonefallVotes": votes});
        merge(&mut template, json!({"spec": {"containers": [container]}}));

        let selector = json!({"matchLabels": if operator.selects_part { own } else { marks }});
        let spreads =
            template.pointer_mut("/spec/topologySpreadConstraints").and_then(Value::as_array_mut);
        for spread in spreads
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
            .filter(|_| operator.fills_selectors)
        {
            spread.entry("labelSelector").or_insert(selector.clone());
        }
        for Apart { hard, key, .. } in
            operator.apart.iter().filter(|apart| self.passes(&apart.when))
        {
            let key = key.as_ref().and_then(|key| self.text(key)).unwrap_or(HOSTNAME.into());
            let term = json!({"topologyKey": key, "labelSelector": selector});
            let (strength, term) = match self.passes(hard) {
                true => ("required", term),
                false => ("preferred", json!({"weight": 100, "podAffinityTerm": term})),
            };
            let list = format!("{strength}DuringSchedulingIgnoredDuringExecution");
            let given = template["spec"]["affinity"]["podAntiAffinity"].get(&list);
            let mut terms = given.and_then(Value::as_array).cloned().unwrap_or_default();
            terms.push(term);
            merge(&mut template, json!({"spec": {"affinity": {"podAntiAffinity": {list: terms}}}}));
        }
        template
    }
}

fn merge(into: &mut Value, patch: Value) {
    match patch {
        Value::Object(entries) if into.is_object() => {
            entries.into_iter().for_each(|(key, value)| merge(&mut into[key], value));
        }
        other => *into = other,
    }
}
