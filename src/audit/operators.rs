//! Predicts the pods that a custom resource asks for, using the table in `operators.yaml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};

use super::objects::{HOSTNAME, Labels};

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("operators.yaml")).expect("every audit test reads it")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    operators: Vec<Operator>,
    inert: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Operator {
    group: String,
    kind: String,
    /// A pointer to a list with an entry for each set of pods. Without one, the resource has one set.
    parts: String,
    /// A pointer to the replica count, which defaults to 1. A resource-wide count is split among the parts.
    replicas: Option<String>,
    /// The system that its pods run, if that has voters.
    image: Option<String>,
    /// Whether a part's pods vote, if not all do.
    votes: Option<Test>,
    /// Labels that all of the resource's pods have, and no other pods.
    marks: BTreeMap<String, String>,
    /// Further labels of its pods.
    labels: BTreeMap<String, String>,
    /// Label keys whose values are equal for the sets of pods that form one ring.
    ring: Vec<String>,
    /// A field of the pod template, and what is merged into it.
    copy: Vec<(String, String)>,
    /// The anti-affinity that it adds.
    apart: Apart,
    /// Whether it makes a disruption budget.
    budget: Test,
    /// The operator moves the primary off a cordoned node, so the primary's budget only delays a drain.
    switches_over: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Apart {
    when: Test,
    hard: Test,
    /// The default is the host name.
    key: Option<String>,
}

/// A condition: the first field in `at` that is set must equal, or contain, a value in `is`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Test {
    at: Vec<String>,
    is: Vec<Value>,
    /// The result if no field in `at` is set.
    absent: bool,
}

/// One set of pods of a resource.
struct Part<'a> {
    resource: &'a Value,
    part: &'a Value,
}

impl Part<'_> {
    fn get(&self, pointer: &str) -> Option<&Value> {
        let found = match pointer.strip_prefix('.') {
            Some(pointer) => self.part.pointer(pointer),
            None => self.resource.pointer(pointer),
        };
        found.filter(|value| !value.is_null())
    }

    fn text(&self, recipe: &str) -> Option<String> {
        let piece = |piece| match str::starts_with(piece, ['/', '.']) {
            true => self.get(piece)?.as_str(),
            false => Some(piece),
        };
        recipe.split('+').map(piece).collect()
    }

    fn labels(&self, recipes: &BTreeMap<String, String>) -> Labels {
        recipes.iter().filter_map(|(key, recipe)| Some((key, self.text(recipe)?))).collect()
    }

    fn passes(&self, test: &Test) -> bool {
        test.at.iter().find_map(|at| self.get(at)).map_or(test.absent, |value| match value {
            Value::Array(values) => values.iter().any(|one| test.is.contains(one)),
            value => test.is.contains(value),
        })
    }

    fn template(&self, operator: &Operator) -> Value {
        let mut template = json!({});
        for (field, value) in
            operator.copy.iter().filter_map(|(to, from)| Some((to, self.get(from)?)))
        {
            let nested = field.rsplit('.').fold(value.clone(), |inner, key| json!({key: inner}));
            merge(&mut template, nested);
        }
        let marks = self.labels(&operator.marks);
        for labels in [&self.labels(&operator.labels), &marks] {
            merge(&mut template, json!({"metadata": {"labels": labels}}));
        }
        let votes = operator.votes.as_ref().map(|test| self.passes(test));
        let container = json!({"image": operator.image, "zonefallVotes": votes});
        merge(&mut template, json!({"spec": {"containers": [container]}}));

        let Apart { when, hard, key } = &operator.apart;
        if self.passes(when) {
            let key = key.as_ref().and_then(|key| self.text(key)).unwrap_or(HOSTNAME.into());
            let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": marks}});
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

/// Whether resources of a kind may run pods that no other object of the input stands for.
pub fn may_run_pods(group: &str, kind: &str) -> bool {
    let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
    kind == "ReplicationController"
        || (is_custom && !TABLE.inert.iter().any(|one| one == group || one == kind))
}

/// The JSON of a resource's [`Digest`](super::objects::Digest), which may still have fields that
/// its type drops.
pub fn digest(group: &str, kind: &str, resource: &Value) -> Value {
    let mut digest = json!({"metadata": resource["metadata"], "of": kind});
    let Some(operator) = TABLE.operators.iter().find(|one| one.group == group && one.kind == kind)
    else {
        digest["parts"] = like_a_deployment(&resource["spec"]).into_iter().collect();
        return digest;
    };
    let whole = Part { resource, part: &Value::Null };
    digest["marks"] = json!(whole.labels(&operator.marks));
    digest["budgeted"] = json!(whole.passes(&operator.budget));
    let Some(replicas) = &operator.replicas else { return digest };
    let listed = whole.get(&operator.parts).and_then(Value::as_array).filter(|all| !all.is_empty());
    let parts = listed.map_or(std::slice::from_ref(&Value::Null), Vec::as_slice);
    let parts = parts.iter().zip(0..).map(|(entry, at)| {
        let (part, all) = (Part { resource, part: entry }, parts.len() as u64);
        let given = part.get(replicas).cloned().unwrap_or(json!(1));
        let shared = given.as_u64().filter(|_| replicas.starts_with('/'));
        let own = shared.map_or(given, |total| json!(total / all + u64::from(at < total % all)));
        let name = part.text("./name").unwrap_or_else(|| at.to_string());
        json!({"metadata": {"name": name}, "spec": {"replicas": own, "template": part.template(operator)}})
    });
    digest["parts"] = parts.collect();
    digest
}

/// Argo's Rollout and others have a Deployment's selector and template, whatever their kind.
fn like_a_deployment(spec: &Value) -> Option<Value> {
    spec.pointer("/template/spec/containers")?.as_array()?;
    let selector = spec["selector"].as_object()?;
    let is_plain =
        !selector.contains_key("matchLabels") && !selector.contains_key("matchExpressions");
    let selector = if is_plain { json!({"matchLabels": selector}) } else { json!(selector) };
    let (replicas, template) = (&spec["replicas"], &spec["template"]);
    Some(json!({"spec": {"replicas": replicas, "selector": selector, "template": template}}))
}

/// The labels that say which ring a pod is in, if it has them.
pub fn ring(labels: &Labels) -> Option<Vec<(&str, &str)>> {
    let rings = TABLE.operators.iter().filter(|one| !one.ring.is_empty());
    rings
        .into_iter()
        .find_map(|one| one.ring.iter().map(|key| Some((&**key, labels.get(key)?))).collect())
}

/// Whether the operator of pods with these labels moves their primary off a cordoned node.
pub fn switches_over(labels: &Labels) -> bool {
    let runs = |one: &Operator| one.marks.keys().all(|key| labels.get(key).is_some());
    TABLE.operators.iter().any(|one| one.switches_over && runs(one))
}
