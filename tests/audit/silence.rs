//! Nothing in the input is dropped in silence, and one cause gives one finding.

use serde_json::json;

use super::*;

fn manifests(nodes: &str) -> World {
    World::new("").api(nodes, none()).without("Pod")
}

#[test]
fn a_replica_set_is_judged_without_its_deployment() {
    let owner = json!({"metadata": {"ownerReferences": [{"kind": "Deployment", "name": "cart"}]}});
    let alone =
        World::new("").workload("ReplicaSet", "cart-5d8f", "-", none()).edit("cart-5d8f", owner);
    assert_eq!(objects(&alone, "single-replica"), ["ReplicaSet/shop/cart-5d8f"]);
}

#[test]
fn a_misspelt_kind_is_refused() {
    for (api, kind, meant) in
        [("policy/v1", "PodDisruptonBudget", "PodDisruptionBudget"), ("v1", "Servce", "Service")]
    {
        let folder = Folder::with(
            "in.json",
            manifests("- -").with(kind, "x", json!({"apiVersion": api})).json(),
        );
        assert!(
            folder.run("audit -f in.json", 2).contains(&format!(
                "in.json:1: there is no kind `{kind}`; did you mean `{meant}`?"
            ))
        );
    }
    let real = ["Role", "Secret", "ServiceAccount", "Lease", "CSINode", "PodTemplate"];
    let world = real
        .iter()
        .fold(manifests("- -"), |world, kind| world.with(kind, "x", json!({"apiVersion": "v1"})));
    Folder::with("in.json", world.json()).run("audit -f in.json", 0);
}

#[test]
fn an_object_that_another_file_replaces_keeps_the_audit_from_passing() {
    let with = |spare: u8| {
        manifests("- -").budget("guard", "api", json!({"maxUnavailable": spare})).json()
    };
    let folder = Folder::with("prod/all.json", with(0));
    folder.run("audit -f .", 1);
    folder.write("staging/all.json", with(1));
    folder.run("audit -f .", 3);
    let said = folder.run("audit -f prod -f staging --fail-on warning", 1);
    assert!(
        said.contains(
            "at prod/all.json:1\n  another of this name, at staging/all.json:1, replaces it"
        ),
        "{said}"
    );
    folder.run("audit -f staging -f staging", 0);
    // A manifest over a running cluster is a change that is being tried.
    folder.write(
        "live.json",
        three().api("a1 b1", none()).budget("guard", "api", json!({"maxUnavailable": 0})).json(),
    );
    folder.run("audit -f live.json -f staging", 0);
}

#[test]
fn a_null_in_a_list_is_its_default() {
    let world =
        three().api("a1 b1", json!({"tolerations": [null], "containers": [{"ports": [null]}]}));
    let hooks = json!({"webhooks": [{"rules": [{"apiGroups": [null]}]}]});
    assert_eq!(
        objects(&world.with("ValidatingWebhookConfiguration", "hook", hooks), "pdb-missing"),
        [API]
    );
}

#[test]
fn the_older_zone_label_makes_zones() {
    let text = World::new("a1 a2 b1")
        .api("a1 a2", none())
        .json()
        .replace(ZONE, "failure-domain.beta.kubernetes.io/zone");
    assert!(
        Folder::with("in.json", text)
            .run("audit -f in.json", 1)
            .contains("all 2 ready pods are in zone a")
    );
}

#[test]
fn one_budget_over_several_quorums_is_one_error() {
    let set = |world: World, (name, nodes)| world.workload("StatefulSet", name, nodes, none());
    let world = [("nats", "a1 b1 c1"), ("etcd", "a1 b1 c1 a1 b1")].into_iter().fold(three(), set);
    let wide = world.with(
        "PodDisruptionBudget",
        "all",
        json!({"spec": {"selector": {}, "maxUnavailable": 3}}),
    );
    assert_eq!(wide.found("pdb-breaks-quorum"), [format!("error StatefulSet/shop/etcd {NATS}")]);
}

#[test]
fn a_rule_that_selects_only_its_own_set_does_not_hold_an_arbiter_away() {
    let with = |selector: fn(&str) -> serde_json::Value| {
        let set = |world: World, (name, nodes)| {
            let spec =
                both(json!({"containers": [{"image": "mongo"}]}), anti(ZONE, selector(name)));
            world.workload("StatefulSet", name, nodes, spec)
        };
        [("docs", "- -"), ("docs-arbiter", "-")].into_iter().fold(World::new(""), set)
    };
    tells("weak-spread", "StatefulSet/shop/docs", with(app), with(|_| none()));
}

#[test]
fn a_file_without_its_flag_is_pointed_to_it() {
    assert!(Folder::with("m.yaml", "").run("audit m.yaml", 2).contains("write `-f m.yaml`"));
}
