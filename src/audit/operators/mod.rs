//! Predicts the pods that a custom resource asks for, using `table.yaml`.

mod part;
mod table;

use serde_json::{Value, json};

use super::objects::Labels;
use part::Part;
use table::{Operator, TABLE};

pub fn is_custom(group: &str) -> bool {
    group.contains('.') && !group.ends_with(".k8s.io")
}

/// Whether resources of a kind may run pods that no other object of the input stands for, or guard some.
pub fn may_run_pods(group: &str, kind: &str) -> bool {
    kind == "ReplicationController"
        || (is_custom(group) && !TABLE.inert.iter().any(|one| one == group || one == kind))
}

/// The JSON of a resource's [`Digest`](super::objects::Digest), which may still have fields that
/// its type drops.
pub fn digest(group: &str, kind: &str, resource: &Value) -> Value {
    let (mut digest, spec) =
        (json!({"metadata": resource["metadata"], "of": kind}), &resource["spec"]);
    let entries =
        Vec::from_iter(TABLE.operators.iter().filter(|one| one.group == group && one.kind == kind));
    let Some(first) = entries.first() else {
        digest["parts"] = like_a_deployment(spec).into_iter().collect();
        digest["asksForPods"] = json!(asks_for_pods(spec));
        if kind.ends_with("Budget") && spec["selector"].is_object() {
            digest["guards"] = spec["selector"].clone();
        }
        return digest;
    };
    let whole = Part::whole(resource);
    digest["marks"] = json!(whole.labels(&first.marks));
    digest["budgeted"] = json!(whole.passes(&first.budget));
    digest["asksForPods"] = json!(true);
    digest["parts"] = entries.into_iter().flat_map(|operator| parts(resource, operator)).collect();
    digest
}

fn parts(resource: &Value, operator: &Operator) -> Vec<Value> {
    let Some(replicas) = &operator.replicas else { return Vec::new() };
    let parts = Part::all(resource, operator);
    let each = parts.iter().zip(0..).map(|(part, at)| {
        let given =
            part.get(replicas).cloned().unwrap_or(json!(operator.usual_replicas.unwrap_or(1)));
        let (shared, all) =
            (given.as_u64().filter(|_| replicas.starts_with('/')), parts.len() as u64);
        let own = shared.map_or(given, |total| json!(total / all + u64::from(at < total % all)));
        let name = part.text(operator.name.as_deref().unwrap_or("@path"));
        json!({"metadata": {"name": name}, "spec": part.spec(operator, own)})
    });
    each.collect()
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

/// Whether an unknown resource asks for several pods, or for their spread. A setting or a policy does neither.
fn asks_for_pods(value: &Value) -> bool {
    const COUNTS: [&str; 6] =
        ["replicas", "instances", "members", "size", "clusterSize", "servers"];
    const RULES: [&str; 2] = ["podAntiAffinity", "topologySpreadConstraints"];
    match value {
        Value::Array(items) => items.iter().any(asks_for_pods),
        Value::Object(entries) => entries.iter().any(|(key, value)| {
            (COUNTS.contains(&&**key)
                && value.as_u64().is_some_and(|count| (2..100).contains(&count)))
                || RULES.contains(&&**key)
                || asks_for_pods(value)
        }),
        _ => false,
    }
}

/// The labels that say which ring a pod is in, if it has them.
pub fn ring(labels: &Labels) -> Option<Vec<(&str, &str)>> {
    let mut rings = TABLE.operators.iter().filter(|one| !one.ring.is_empty());
    rings.find_map(|one| one.ring.iter().map(|key| Some((&**key, labels.get(key)?))).collect())
}

/// Whether the operator of pods with these labels moves their primary off a cordoned node.
pub fn switches_over(labels: &Labels) -> bool {
    let runs = |one: &Operator| one.marks.keys().all(|key| labels.get(key).is_some());
    TABLE.operators.iter().any(|one| one.switches_over && runs(one))
}

/// Whether an operator keeps a pod with these labels on each node, as a DaemonSet would.
pub fn runs_on_each_node(labels: &Labels) -> bool {
    TABLE.on_each_node.iter().any(|wanted| labels.include(wanted))
}

/// Whether the operator of pods with these labels changes their budget as a drain goes on.
pub fn lifts_budget(labels: &Labels) -> bool {
    TABLE.budget_is_lifted.iter().any(|key| labels.get(key).is_some())
}
