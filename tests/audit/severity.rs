//! An error is what will happen, and one cause is one finding.

use super::*;

const NO_ERRORS: [&str; 0] = [];

#[test]
fn a_selector_that_misses_is_an_error_only_if_nothing_else_holds() {
    let misses = || anti(HOST, app("apl"));
    let found = |replicas, spec| three().api(replicas, spec).found("spread-selector-misses");
    assert_eq!(found("- -", misses()), [format!("error {API}")]);
    assert_eq!(
        found("- -", both(misses(), spread(ZONE, "api", none()))),
        [format!("warning {API}")]
    );
    assert_eq!(found("-", misses()), NO_ERRORS);
}

#[test]
fn an_idle_budget_is_an_error_only_if_its_namesake_has_none() {
    let idle = |name| three().api("a1 b1", none()).budget(name, "gone", json!({"minAvailable": 1}));
    assert_eq!(idle("old").found("pdb-selects-nothing"), ["warning PodDisruptionBudget/shop/old"]);
    assert_eq!(idle("api").found("pdb-selects-nothing"), ["error PodDisruptionBudget/shop/api"]);
}

#[test]
fn a_primarys_budget_holds_a_drain_only_until_it_has_moved() {
    let primary = |pods, operator: &str| {
        let labels = json!({"metadata": {"labels": {operator: "db"}}});
        let world = three().nats(pods, none()).edit("nats", json!({"spec": {"template": labels}}));
        let world = world.edit("nats-0", json!({"metadata": {"labels": {"role": "primary"}}}));
        let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"role": "primary"}}});
        world.with("PodDisruptionBudget", "pdb", json!({"spec": spec})).found("pdb-blocks-drain")
    };
    assert_eq!(primary("a1 b1 c1", "cnpg.io/cluster"), NO_ERRORS);
    assert_eq!(primary("a1 b1 c1", "other"), ["warning PodDisruptionBudget/shop/pdb"]);
    assert_eq!(primary("a1", "cnpg.io/cluster"), ["error PodDisruptionBudget/shop/pdb"]);
}

#[test]
fn room_that_placeholders_hold_is_free() {
    let world = |api, spare| {
        let world = World::new("a1 b1").api("a1 b1", both(cpu("2"), api));
        let world = world.with("PriorityClass", "low", json!({"value": -10}));
        world.workload("Deployment", "spare", "a1 b1", both(cpu("2"), spare))
    };
    let low = || json!({"priorityClassName": "low"});
    assert_eq!(world(none(), low()).audit().errors(), NO_ERRORS);
    assert_eq!(world(none(), low()).unjudged(), ["Deployment/shop/spare"]);
    let polite = world(json!({"preemptionPolicy": "Never"}), low());
    assert_eq!(polite.found("no-room"), [format!("error {API}")]);
    let outranks = world(json!({"priority": 100}), none()).found("no-room");
    assert_eq!(outranks, ["error Deployment/shop/spare".into(), format!("warning {API}")]);
}

#[test]
fn one_cause_is_one_finding_and_a_waiver_takes_out_only_its_object() {
    let full = || World::new("a1 b1").api("a1 b1", cpu("2")).nats("a1 b1", cpu("2"));
    assert_eq!(full().found("no-room"), [format!("error {API} {NATS}")]);
    let waiver = json!({"metadata": {"annotations": {"waive.zonefall/no-room": "it can wait"}}});
    assert_eq!(full().edit("api", waiver).found("no-room"), [format!("error {NATS}")]);

    let bare = World::new("").with("Node", "x", none()).with("Node", "y", none());
    let bare = bare.api("- -", spread(ZONE, "api", none())).nats("-", spread(ZONE, "nats", none()));
    assert_eq!(bare.found("zone-label-missing"), ["warning Node/x Node/y"]);
    assert_eq!(bare.found("spread-unsatisfiable"), [format!("error {API} {NATS}")]);
}

#[test]
fn a_lone_webhook_backend_is_an_error_if_it_admits_pods() {
    let found = |resource| {
        let hook = json!({
            "clientConfig": {"service": {"namespace": "shop", "name": "hook"}},
            "rules": [{"apiGroups": ["*"], "operations": ["*"], "resources": [resource]}],
        });
        let world = three().api("a1", none());
        let world = world.with("Service", "hook", json!({"spec": {"selector": {"app": "api"}}}));
        let hooks = || json!({"webhooks": [hook, hook]});
        let kind = "MutatingWebhookConfiguration";
        world.with(kind, "x", hooks()).with(kind, "y", hooks()).found("webhook-single-point")
    };
    let all = "MutatingWebhookConfiguration/x MutatingWebhookConfiguration/y Service/shop/hook";
    assert_eq!(
        (found("pods"), found("carts")),
        (vec![format!("error {all}")], vec![format!("warning {all}")])
    );
}
