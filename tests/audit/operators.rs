//! Operators' resources and budgets.

use serde_json::{Value, json};

use super::*;

fn resource(api: &str, kind: &str, spec: Value) -> World {
    World::new("").with(kind, "db", json!({"apiVersion": api, "spec": spec}))
}

fn mongo(replsets: Value) -> World {
    resource("psmdb.percona.com/v1", "PerconaServerMongoDB", json!({"replsets": replsets}))
}

fn by(key: &str) -> Value {
    json!({"antiAffinityTopologyKey": key})
}

#[test]
fn perconas_sets_are_judged_each_by_its_own_key() {
    let set = |name, key| json!({"name": name, "size": 3, "affinity": by(key)});
    let id = "PerconaServerMongoDB/shop/db";
    tells("weak-spread", id, mongo(json!([set("rs0", HOST)])), mongo(json!([set("rs0", ZONE)])));
    assert_eq!(objects(&mongo(json!([set("rs0", "none")])), "no-spread"), [id]);
    assert_eq!(
        objects(&mongo(json!([set("rs0", ZONE), set("rs1", HOST)])), "weak-spread"),
        [format!("{id}-rs1")]
    );
    let arbiter = json!({"enabled": true, "affinity": by(ZONE)});
    let pair = mongo(json!([{"name": "rs0", "size": 2, "affinity": by(ZONE), "arbiter": arbiter}]));
    assert_eq!((pair.found("even-quorum").len(), pair.found("weak-spread").len()), (0, 1));

    let galera = |key| {
        let spec = json!({"pxc": {"size": 3, "affinity": by(key)}, "haproxy": {"enabled": true, "size": 2, "affinity": by(ZONE)}});
        resource("pxc.percona.com/v1", "PerconaXtraDBCluster", spec)
    };
    tells("weak-spread", "PerconaXtraDBCluster/shop/db-pxc", galera(HOST), galera(ZONE));
}

#[test]
fn a_shards_tablets_in_several_cells_stand_in_for_each_other() {
    let vitess = |cells: &[&str]| {
        let pools = Vec::from_iter(
            cells.iter().map(|cell| json!({"cell": cell, "type": "replica", "replicas": 1})),
        );
        let keyspace = json!({"name": "k", "partitionings": [{"equal": {"shardTemplate": {"tabletPools": pools}}}]});
        let cells = ["a", "b"].map(|name| json!({"name": name, "zone": name}));
        resource(
            "planetscale.com/v2",
            "VitessCluster",
            json!({"cells": cells, "keyspaces": [keyspace]}),
        )
    };
    tells("single-replica", "VitessCluster/shop/db-k-0-0", vitess(&["a"]), vitess(&["a", "b"]));
}

#[test]
fn rooks_monitors_are_a_quorum() {
    let ceph = |mon| resource("ceph.rook.io/v1", "CephCluster", json!({"mon": mon}));
    let zones = json!({"count": 3, "zones": [{"name": "a"}, {"name": "b"}, {"name": "c"}]});
    tells("weak-spread", "CephCluster/shop/db", ceph(json!({"count": 3})), ceph(zones));
    assert_eq!(
        ceph(json!({"count": 3, "allowMultiplePerNode": true})).found("soft-spread").len(),
        1
    );
}

#[test]
fn an_operators_claim_binds_as_early_as_a_stateful_sets() {
    for (api, kind, spec) in [
        (
            "rabbitmq.com/v1beta1",
            "RabbitmqCluster",
            json!({"replicas": 3, "persistence": {"storageClassName": "fast"}}),
        ),
        (
            "postgresql.cnpg.io/v1",
            "Cluster",
            json!({"instances": 3, "storage": {"storageClass": "fast"}}),
        ),
    ] {
        let class = |mode| json!({"provisioner": "ebs.csi.aws.com", "volumeBindingMode": mode});
        let [early, late] = ["Immediate", "WaitForFirstConsumer"].map(|mode| {
            resource(api, kind, spec.clone()).with("StorageClass", "fast", class(mode))
        });
        tells("immediate-binding", &format!("{kind}/shop/db"), early, late);
    }
}

#[test]
fn members_in_other_roles_are_no_replicas() {
    let search = |second: &str| {
        let set = |name, count, role| json!({"name": name, "count": count, "config": {"node.roles": [role]}});
        let sets =
            json!([set("master", 3, "master"), set("data", 1, "data"), set("more", 2, second)]);
        resource("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", json!({"nodeSets": sets}))
    };
    tells("single-replica", "Elasticsearch/shop/db-data", search("ingest"), search("data"));
}

#[test]
fn a_budget_that_its_operator_lifts_blocks_no_drain() {
    let guarded = |labels: Value| {
        let world =
            three().workload("InstanceManager", "manager", "a1", none()).without("InstanceManager");
        world.edit("manager-0", json!({"metadata": {"labels": labels}})).budget(
            "guard",
            "manager",
            json!({"minAvailable": 1}),
        )
    };
    assert_eq!(guarded(none()).found("pdb-blocks-drain"), ["error PodDisruptionBudget/shop/guard"]);
    for labels in
        [json!({"longhorn.io/component": "instance-manager"}), json!({"ceph-osd-id": "0"})]
    {
        assert_eq!(guarded(labels).found("pdb-blocks-drain"), [""; 0]);
    }
}

#[test]
fn a_resource_that_refuses_evictions_stands_for_a_budget() {
    let guarded = |of| {
        let guard =
            json!({"apiVersion": "rollout-operator.grafana.com/v1", "spec": {"selector": app(of)}});
        three().api("a1 b1", none()).with("ZoneAwarePodDisruptionBudget", "guard", guard)
    };
    tells("pdb-missing", API, guarded("other"), guarded("api"));
    assert_eq!(guarded("api").unjudged(), [""; 0]);
}

#[test]
fn an_unknown_resource_that_asks_for_pods_keeps_the_audit_from_passing() {
    let with = |body: Value| {
        let world = three().api("a1 b1", none()).with(
            "Thing",
            "db",
            both(json!({"apiVersion": "example.com/v1"}), body),
        );
        Folder::with("in.json", world.json())
    };
    let asks = json!({"spec": {"server": {"replicas": 3}}});
    with(asks.clone()).run("audit -f in.json", 3);
    with(json!({"spec": {"server": {"port": 3}}})).run("audit -f in.json", 0);
    with(both(
        asks,
        json!({"metadata": {"annotations": {"waive.zonefall/unjudged": "audited live"}}}),
    ))
    .run("audit -f in.json", 0);
}
